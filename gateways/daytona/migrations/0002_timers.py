from django.db import migrations
from django.db.migrations.state import StateApps

SIZES = {"daytona.cpu": "cpu", "daytona.memory_mib": "memory_mib", "daytona.disk_gib": "disk_gib"}


def move_timers(apps: StateApps, schema_editor: object) -> None:
    workspaces = apps.get_model("workspaces", "Workspace").objects
    for sandbox in apps.get_model("daytona", "Sandbox").objects.exclude(workspace=None):
        workspaces.filter(pk=sandbox.workspace_id).update(
            on_idle="stop" if sandbox.stops_when_idle else "suspend",
            delete_after_stop_s=sandbox.auto_delete_minutes * 60 if sandbox.auto_delete_minutes >= 0 else None,
        )


def move_sizes(apps: StateApps, schema_editor: object) -> None:
    """Take snapshots' sizes out of their images' labels. The gateway gave such an image no other label."""
    for kind in ("Image", "ImageBuild"):
        rows = apps.get_model("workspaces", kind).objects
        for pk, labels in rows.filter(labels__has_any_keys=list(SIZES)).values_list("pk", "labels"):
            if all(name in SIZES and text.isdecimal() for name, text in labels.items()):
                rows.filter(pk=pk).update(sizes={SIZES[name]: int(text) for name, text in labels.items()})


class Migration(migrations.Migration):
    dependencies = [("daytona", "0001_initial"), ("workspaces", "0010_timers")]

    operations = [
        migrations.RunPython(move_timers, migrations.RunPython.noop),
        migrations.RunPython(move_sizes, migrations.RunPython.noop),
        migrations.RemoveField(model_name="sandbox", name="auto_delete_minutes"),
        migrations.RemoveField(model_name="sandbox", name="stops_when_idle"),
    ]
