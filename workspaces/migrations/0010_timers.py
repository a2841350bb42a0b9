from django.db import migrations, models
from django.db.migrations.state import StateApps
from django.db.models import Max

ASKED = ("Idle for ", "Its lifetime is over.", "Its auto-stop interval has passed.")
"""How the reason for a sleep begins if a timer of the team caused it. A request of the team gives none."""


def mark_asked_sleeps(apps: StateApps, schema_editor: object) -> None:
    """Let the timers that delete count on from the last move, in the workspaces whose team asked for their sleep."""
    workspaces = apps.get_model("workspaces", "Workspace").objects
    workspaces.filter(delete_at__isnull=False, on_expiry="delete").update(expires_at=None)
    for workspace in workspaces.filter(wanted__in=["suspended", "stopped", "archived"], delete_at=None):
        events = workspace.events.order_by("id")
        last_run = events.filter(kind="state", state="running").aggregate(id=Max("id", default=0))["id"]
        since = events.filter(id__gt=last_run)
        last_sleep = since.filter(kind="state", state__in=["suspending", "stopping"]).last()
        imposed = last_sleep and last_sleep.message and not last_sleep.message.startswith(ASKED)
        if not imposed and not since.filter(kind="deletion").exists():
            workspaces.filter(pk=workspace.pk).update(asleep_since=workspace.moved_at)


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0009_backup_runs")]

    operations = [
        migrations.AddField(
            model_name="image",
            name="sizes",
            field=models.JSONField(
                blank=True, default=dict, help_text="For the sandboxes that a gateway makes from it"
            ),
        ),
        migrations.AddField(
            model_name="imagebuild",
            name="sizes",
            field=models.JSONField(blank=True, default=dict, help_text="Passed on to the image"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="asleep_since",
            field=models.DateTimeField(blank=True, help_text="Set only if its team asked for this sleep", null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="delete_after_stop_s",
            field=models.PositiveIntegerField(blank=True, help_text="Null is never", null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="delete_after_suspend_s",
            field=models.PositiveIntegerField(blank=True, help_text="Null is never", null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="is_helper",
            field=models.BooleanField(default=False, help_text="Roost made it to reach a volume, and it holds no work"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="lifetime_from_wake",
            field=models.BooleanField(default=False, help_text="Its lifetime is `wake_lifetime_s`, unasked"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="on_idle",
            field=models.CharField(default="suspend", max_length=10),
        ),
        migrations.AddField(
            model_name="workspace",
            name="repeated",
            field=models.BooleanField(
                default=False, help_text="A repeat of the request that made it has been given it"
            ),
        ),
        migrations.AddField(
            model_name="workspace",
            name="wake_lifetime_s",
            field=models.PositiveIntegerField(blank=True, help_text="Given by a wake that finds none", null=True),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(
                    ("asleep_since__isnull", False),
                    models.Q(
                        ("delete_after_stop_s__isnull", False),
                        ("delete_after_suspend_s__isnull", False),
                        _connector="OR",
                    ),
                ),
                fields=["asleep_since"],
                name="workspaces_retained",
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(
                    ("asleep_since__isnull", False), ("on_idle", "stop"), ("only_if_idle", True), ("state", "suspended")
                ),
                fields=["host"],
                name="workspaces_to_be_stopped",
            ),
        ),
        migrations.RunPython(mark_asked_sleeps, migrations.RunPython.noop),
    ]
