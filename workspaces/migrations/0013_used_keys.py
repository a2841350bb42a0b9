import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0012_undo_snapshots"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="workspace",
            name="exporting",
        ),
        migrations.CreateModel(
            name="UsedKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("work_id", models.CharField(help_text="The kind of work, and the key's digest", max_length=40)),
                ("run", models.PositiveIntegerField(help_text="The workspace's, when the work was first sent")),
                ("repeated", models.BooleanField(default=False, help_text="More than one request has come with it")),
                ("created_at", models.DateTimeField(auto_now_add=True, db_index=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("workspace", "work_id"), name="one_use_per_key")],
            },
        ),
    ]
