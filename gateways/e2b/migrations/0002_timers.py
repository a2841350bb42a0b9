import hashlib
import json

from django.db import migrations
from django.db.migrations.state import StateApps

LABEL = "roost.e2b-volume"


def move_timers(apps: StateApps, schema_editor: object) -> None:
    workspaces = apps.get_model("workspaces", "Workspace").objects
    for sandbox in apps.get_model("e2b", "Sandbox").objects.all():
        row = workspaces.filter(pk=sandbox.workspace_id)
        row.update(wake_lifetime_s=max(sandbox.timeout_s, 1))
        if sandbox.retention_s is not None:
            row.update(delete_after_suspend_s=sandbox.retention_s)
            sooner = row.filter(delete_after_stop_s__lt=sandbox.retention_s)  # Daytona's SDK had set a timer too
            if not sooner.exists():
                row.update(delete_after_stop_s=sandbox.retention_s)


def mark_helpers(apps: StateApps, schema_editor: object) -> None:
    """Mark the workspaces that the gateway made to reach a volume.

    Anyone could set the label, so they are known by the digest of the gateway's whole request.
    """
    workspaces = apps.get_model("workspaces", "Workspace").objects
    for workspace in workspaces.filter(labels__has_key=LABEL, on_expiry="delete", expires_at__isnull=False):
        volume = workspace.labels[LABEL]
        request = {"labels": {LABEL: volume}, "volumes": [{"volume": volume}], "memory_mib": 256}
        request |= {"idle_timeout_s": 60, "lifetime_s": 3600, "on_expiry": "delete", "network": {"mode": "none"}}
        if workspace.request_digest == hashlib.sha256(json.dumps([request], sort_keys=True).encode()).hexdigest():
            asleep_since = None if workspace.wanted == "running" else workspace.moved_at
            workspaces.filter(pk=workspace.pk).update(
                is_helper=True, delete_after_suspend_s=0, delete_after_stop_s=0, asleep_since=asleep_since
            )


class Migration(migrations.Migration):
    dependencies = [("e2b", "0001_initial"), ("daytona", "0002_timers")]

    operations = [
        migrations.RunPython(move_timers, migrations.RunPython.noop),
        migrations.RunPython(mark_helpers, migrations.RunPython.noop),
        migrations.RemoveField(model_name="sandbox", name="retention_s"),
        migrations.RemoveField(model_name="sandbox", name="timeout_s"),
    ]
