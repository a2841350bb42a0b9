import uuid

import django.contrib.postgres.constraints
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0002_append_only_audit"),
        ("billing", "0001_initial"),  # for btree_gist
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=63, unique=True)),
                ("cpu", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField()),
                ("free_bytes", models.BigIntegerField(default=0)),
                (
                    "runtimes",
                    models.JSONField(default=dict, help_text="By name: available, isolation, detail and capabilities"),
                ),
                ("last_seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
            ],
        ),
        migrations.CreateModel(
            name="Volume",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("key_id", models.UUIDField(help_text="The API key that made it, whose budget it spends", null=True)),
                ("name", models.CharField(max_length=63)),
                ("labels", models.JSONField(blank=True, default=dict)),
                (
                    "format",
                    models.PositiveSmallIntegerField(default=1, help_text="The version of its files in the store"),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("size_gib", models.PositiveIntegerField()),
                ("actual_gib", models.PositiveIntegerField(default=0, help_text="The size that its file has reached")),
                (
                    "family",
                    models.CharField(
                        blank=True, help_text="block or host; empty until it is first attached", max_length=10
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("creating", "Creating"),
                            ("ready", "Ready"),
                            ("growing", "Growing"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("failed", "Failed"),
                        ],
                        default="creating",
                        max_length=12,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="workspaces.host",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("key_id", models.UUIDField(help_text="The API key that made it, whose budget it spends", null=True)),
                ("name", models.CharField(max_length=63)),
                ("labels", models.JSONField(blank=True, default=dict)),
                (
                    "format",
                    models.PositiveSmallIntegerField(default=1, help_text="The version of its files in the store"),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("runtime", models.CharField(max_length=20)),
                ("isolation", models.CharField(max_length=20)),
                ("slot", models.PositiveIntegerField(help_text="Unique on its host, until it is deleted", null=True)),
                ("image", models.CharField(max_length=200)),
                ("image_key", models.CharField(max_length=200)),
                ("image_config", models.JSONField(default=dict)),
                ("cpu", models.PositiveIntegerField()),
                ("memory_mib", models.PositiveIntegerField()),
                ("disk_gib", models.PositiveIntegerField()),
                ("max_processes", models.PositiveIntegerField(default=1024)),
                ("disk_io_mibps", models.PositiveIntegerField(default=500)),
                ("read_only_root", models.BooleanField(default=False)),
                ("scratch_mib", models.PositiveIntegerField(default=256)),
                ("env", models.JSONField(blank=True, default=dict)),
                ("network", models.JSONField(blank=True, default=dict)),
                ("services", models.JSONField(blank=True, default=list)),
                ("idle_timeout_s", models.PositiveIntegerField(default=900, help_text="0 is never")),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("on_expiry", models.CharField(default="stop", max_length=10)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("suspending", "Suspending"),
                            ("suspended", "Suspended"),
                            ("resuming", "Resuming"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("failed", "Failed"),
                        ],
                        default="starting",
                        max_length=12,
                    ),
                ),
                (
                    "wanted",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("suspending", "Suspending"),
                            ("suspended", "Suspended"),
                            ("resuming", "Resuming"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                        max_length=12,
                    ),
                ),
                (
                    "memory",
                    models.CharField(
                        blank=True,
                        choices=[("saved", "Saved"), ("resident", "Resident"), ("lost", "Lost")],
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True, help_text="Why it is in this state, where that is not plain")),
                ("memory_lost", models.TextField(blank=True, help_text="Why it last booted from its disks unasked")),
                (
                    "change_error",
                    models.TextField(blank=True, help_text="Why the last revision could not be applied whole"),
                ),
                ("must_restart", models.BooleanField(default=False)),
                (
                    "only_if_idle",
                    models.BooleanField(default=False, help_text="The suspend yields to work that has just begun"),
                ),
                ("exporting", models.BooleanField(default=False, help_text="Woken only to hand over files")),
                (
                    "run",
                    models.PositiveIntegerField(default=0, help_text="Counts moves, so that a late step cannot report"),
                ),
                (
                    "revision",
                    models.PositiveIntegerField(default=0, help_text="Counts changes that a running guest must apply"),
                ),
                ("applied_revision", models.PositiveIntegerField(default=0)),
                ("moved_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deadline", models.DateTimeField(null=True)),
                (
                    "started_at",
                    models.DateTimeField(help_text="When it last began to run; empty if it never has", null=True),
                ),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("request_digest", models.CharField(blank=True, max_length=64)),
                (
                    "host",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="workspaces.host",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KeepAwake",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("reason", models.CharField(blank=True, max_length=200)),
                ("expires_at", models.DateTimeField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="leases", to="workspaces.workspace"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(default="state", max_length=30)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("starting", "Starting"),
                            ("running", "Running"),
                            ("suspending", "Suspending"),
                            ("suspended", "Suspended"),
                            ("resuming", "Resuming"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("deleting", "Deleting"),
                            ("deleted", "Deleted"),
                            ("failed", "Failed"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "memory",
                    models.CharField(
                        blank=True,
                        choices=[("saved", "Saved"), ("resident", "Resident"), ("lost", "Lost")],
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("actor", models.CharField(blank=True, help_text="Empty when Roost itself acted", max_length=254)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.team",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="workspaces.workspace"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.CharField(max_length=255)),
                ("read_only", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[("attaching", "Attaching"), ("attached", "Attached"), ("detaching", "Detaching")],
                        default="attaching",
                        max_length=10,
                    ),
                ),
                (
                    "volume",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attachments",
                        to="workspaces.volume",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.CreateModel(
            name="Image",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("key", models.CharField(help_text="Its folder in the store", max_length=200)),
                ("config", models.JSONField(default=dict, help_text="env, user and workdir")),
                ("size_bytes", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "team",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="images",
                        to="accounts.team",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("team", "name"), name="one_image_per_name"),
                    models.UniqueConstraint(
                        condition=models.Q(("team", None)), fields=("name",), name="one_shared_image_per_name"
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="volume",
            index=models.Index(
                condition=models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                fields=["team", "-created_at"],
                name="volumes_of_team",
            ),
        ),
        migrations.AddIndex(
            model_name="volume",
            index=models.Index(fields=["host", "state"], name="volumes_of_host"),
        ),
        migrations.AddConstraint(
            model_name="volume",
            constraint=models.UniqueConstraint(
                models.F("team"),
                django.db.models.functions.text.Lower("name"),
                condition=models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                name="one_volume_per_name",
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                fields=["team", "-created_at", "-id"],
                name="workspaces_of_team",
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("state", "deleted"), _negated=True),
                fields=["host", "state"],
                name="workspaces_of_host",
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False)), fields=["expires_at"], name="workspaces_expiring"
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("deadline__isnull", False)), fields=["deadline"], name="workspaces_passing"
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                fields=["labels"],
                name="workspaces_by_label",
                opclasses=["jsonb_path_ops"],
            ),
        ),
        migrations.AddConstraint(
            model_name="workspace",
            constraint=models.UniqueConstraint(
                models.F("team"),
                django.db.models.functions.text.Lower("name"),
                condition=models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                name="one_workspace_per_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="workspace",
            constraint=models.UniqueConstraint(fields=("host", "slot"), name="one_workspace_per_slot"),
        ),
        migrations.AddConstraint(
            model_name="workspace",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    models.Q(("state__in", ["deleted", "deleting"]), _negated=True),
                    models.Q(("idempotency_key", ""), _negated=True),
                ),
                fields=("team", "idempotency_key"),
                name="one_workspace_per_request",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["team", "id"], name="events_of_team"),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("volume", "workspace"), name="one_attachment"),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("workspace", "path"), name="one_volume_per_path"),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=django.contrib.postgres.constraints.ExclusionConstraint(
                expressions=[
                    ("volume", "="),
                    (
                        models.Case(
                            models.When(models.Q(("read_only", True)), then=models.F("volume")),
                            default=models.F("workspace"),
                            output_field=models.UUIDField(),
                        ),
                        "<>",
                    ),
                ],
                name="one_writer_or_many_readers",
            ),
        ),
    ]
