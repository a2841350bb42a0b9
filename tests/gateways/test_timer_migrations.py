"""The timers, helpers and sizes that the gateways once stored themselves reach the core's fields."""

from datetime import timedelta
from uuid import uuid4

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from workspaces.lifecycle import creation
from workspaces.schemas import WorkspaceIn

BEFORE = [("daytona", "0001_initial"), ("e2b", "0001_initial"), ("workspaces", "0009_backup_runs")]
AFTER = [("e2b", "0002_timers")]


def migrate(targets):
    """Migrate inside the test's transaction, and return a function that gives a model's rows as of then."""
    executor = MigrationExecutor(connection)
    executor.migrate(targets)
    executor.loader.build_graph()
    apps = executor.loader.project_state(list(executor.loader.applied_migrations)).apps
    return lambda name: apps.get_model(name).objects


def test_stored_timers_helpers_and_sizes_are_migrated(db):
    connection.cursor().execute("SET CONSTRAINTS ALL IMMEDIATE")  # a table with checks pending cannot be altered
    old, then = migrate(BEFORE), timezone.now() - timedelta(hours=1)
    team = old("accounts.Team").create(name="t")
    owner = {"team": team, "host": old("workspaces.Host").create(name="h", cpu=1, memory_mib=1024)}

    def workspace(name, state="stopped", *events, **fields):
        fields |= {"cpu": 1, "memory_mib": 256, "disk_gib": 1, "state": state, "wanted": state, "moved_at": then}
        row = old("workspaces.Workspace").create(name=name, **fields, **owner)
        for kind, passing, message in [("state", "running", ""), *events]:
            row.events.create(team=team, kind=kind, state=passing, message=message)
        return row

    for row in (
        workspace("asked", "stopped", ("state", "stopping", "")),
        workspace("idle", "stopped", ("state", "stopping", "Its auto-stop interval has passed.")),
        workspace("budget", "archived", ("state", "stopping", "Its budget is spent."), ("state", "archiving", "")),
        workspace("undone", "stopped", ("deletion", "running", ""), ("state", "stopping", "")),
        workspace("scheduled", delete_at=timezone.now(), expires_at=then, on_expiry="delete"),
    ):
        old("daytona.Sandbox").create(team=team, workspace=row, stops_when_idle=True, auto_delete_minutes=2)
    old("daytona.Sandbox").create(team=team, workspace=workspace("never", "running"))
    old("e2b.Sandbox").create(workspace=workspace("paused", "suspended"), timeout_s=300, retention_s=90)

    volume = str(uuid4())
    alike = {"labels": {"roost.e2b-volume": volume}, "idle_timeout_s": 60, "on_expiry": "delete"}
    request = alike | {"volumes": [{"volume": volume}], "memory_mib": 256, "lifetime_s": 3600}
    for name, more in {"helper": {"network": {"mode": "none"}}, "lookalike": {}}.items():
        digest = creation.digest_of(WorkspaceIn.model_validate(request | more))
        workspace(name, "suspended", request_digest=digest, expires_at=timezone.now(), **alike)
    old("workspaces.Image").create(name="sized", labels={"daytona.cpu": "2"})
    old("workspaces.Image").create(name="labelled", labels={"daytona.cpu": "2", "mine": "yes"})

    new = migrate(AFTER)
    timers = ("on_idle", "delete_after_stop_s", "delete_after_suspend_s", "wake_lifetime_s", "asleep_since")
    assert {name: rest for name, *rest in new("workspaces.Workspace").values_list("name", *timers)} == {
        "asked": ["stop", 120, None, None, then],
        "idle": ["stop", 120, None, None, then],
        "budget": ["stop", 120, None, None, None],
        "undone": ["stop", 120, None, None, None],
        "scheduled": ["stop", 120, None, None, None],
        "never": ["suspend", None, None, None, None],
        "paused": ["suspend", 90, 90, 300, then],
        "helper": ["suspend", 0, 0, None, then],
        "lookalike": ["suspend", None, None, None, then],
    }
    assert new("workspaces.Workspace").get(name="scheduled").expires_at is None
    assert new("workspaces.Workspace").get(is_helper=True).name == "helper"
    assert dict(new("workspaces.Image").values_list("name", "sizes")) == {"sized": {"cpu": 2}, "labelled": {}}
