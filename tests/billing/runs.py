"""A month of short runs, written in one statement. The invoice benchmark uses it too."""

from django.db import connection

_INSERT = """
    INSERT INTO billing_interval (team_id, kind, subject_id, name, labels, started_at, ended_at,
                                  vcpu, memory_mib, storage_gib, saved_vcpu, saved_memory_mib)
    SELECT %(team)s, 'workspace', lpad(to_hex(%(first)s + n), 32, '0')::uuid, 'run-' || n, '{}',
           start, start + interval '30 s', 2, 1024, 10, 0, 0
    FROM generate_series(1, %(count)s) AS n,
    LATERAL (SELECT %(start)s + n::bigint * 27 * 86400 / %(count)s * interval '1 s') AS t (start)
"""


def insert_runs(team, start, count):
    """Of 30 s at 2 vCPU, each in a workspace of its own, spread over the 27 days from `start`."""
    with connection.cursor() as cursor:
        cursor.execute(_INSERT, {"team": team.id, "first": team.id.time_low << 24, "start": start, "count": count})
