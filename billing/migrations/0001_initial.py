import uuid

import django.contrib.postgres.constraints
import django.contrib.postgres.fields
import django.contrib.postgres.fields.ranges
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.contrib.postgres.operations import BtreeGistExtension
from django.db import migrations, models

import billing.models.budgets


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0002_append_only_audit"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        BtreeGistExtension(),
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("amount", models.DecimalField(decimal_places=6, max_digits=15, verbose_name="dollars a month")),
                (
                    "alert_percents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.PositiveSmallIntegerField(), blank=True, default=list, size=None
                    ),
                ),
                ("grace_s", models.PositiveIntegerField(verbose_name="grace period (seconds)")),
                ("webhook_url", models.CharField(blank=True, max_length=2000, verbose_name="webhook URL")),
                (
                    "webhook_secret",
                    models.CharField(default=billing.models.budgets.new_secret, editable=False, max_length=64),
                ),
                ("locked", models.BooleanField(default=False, help_text="Only a Roost admin can change or remove it.")),
                ("reached_at", models.DateTimeField(editable=False, null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "key",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty: the whole team.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.apikey",
                    ),
                ),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="budgets", to="accounts.team"
                    ),
                ),
            ],
            options={
                "ordering": ["created_at"],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("month", models.DateField()),
                ("percent", models.PositiveSmallIntegerField()),
                ("amount", models.DecimalField(decimal_places=6, max_digits=15)),
                ("spent", models.DecimalField(decimal_places=6, max_digits=21)),
                ("emailed_at", models.DateTimeField(null=True)),
                ("posted_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "budget",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="billing.budget"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Interval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("subject_id", models.UUIDField()),
                ("name", models.TextField()),
                ("labels", models.JSONField(default=dict)),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("vcpu", models.PositiveIntegerField(default=0)),
                ("memory_mib", models.PositiveIntegerField(default=0)),
                ("storage_gib", models.PositiveIntegerField(default=0)),
                ("saved_vcpu", models.PositiveIntegerField(default=0)),
                ("saved_memory_mib", models.PositiveIntegerField(default=0)),
                (
                    "key",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.apikey",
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
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "usage interval",
            },
        ),
        migrations.CreateModel(
            name="Invoice",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("serial", models.PositiveIntegerField(unique=True)),
                ("month", models.DateField()),
                ("issuer", models.TextField()),
                ("team_name", models.TextField()),
                ("format_version", models.PositiveSmallIntegerField(default=1)),
                ("lines", models.JSONField()),
                ("credited", models.DecimalField(decimal_places=2, max_digits=17)),
                ("total", models.DecimalField(decimal_places=2, max_digits=17)),
                ("closed_at", models.DateTimeField(auto_now_add=True)),
                ("paid_at", models.DateTimeField(null=True)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="invoices", to="accounts.team"
                    ),
                ),
            ],
            options={
                "ordering": ["-serial"],
            },
        ),
        migrations.CreateModel(
            name="Credit",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("amount", models.DecimalField(decimal_places=2, max_digits=11, verbose_name="dollars")),
                ("reason", models.CharField(max_length=500)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="credits", to="accounts.team"
                    ),
                ),
                (
                    "invoice",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="credits",
                        to="billing.invoice",
                        verbose_name="corrects invoice",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="IsolationPolicy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "forbidden",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=20), blank=True, default=list, size=None
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "isolation policy",
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_isolation_policy")],
            },
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=60, unique=True)),
                ("is_default", models.BooleanField(default=False, verbose_name="default for new teams")),
                (
                    "running_workspaces",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="running workspaces"),
                ),
                ("workspaces", models.PositiveIntegerField(blank=True, null=True, verbose_name="workspaces")),
                ("vcpu", models.PositiveIntegerField(blank=True, null=True, verbose_name="vCPUs")),
                ("memory_mib", models.PositiveIntegerField(blank=True, null=True, verbose_name="memory (MiB)")),
                ("disk_gib", models.PositiveIntegerField(blank=True, null=True, verbose_name="root disks (GiB)")),
                ("volumes", models.PositiveIntegerField(blank=True, null=True, verbose_name="volumes")),
                ("volume_gib", models.PositiveIntegerField(blank=True, null=True, verbose_name="volume space (GiB)")),
                ("snapshots", models.PositiveIntegerField(blank=True, null=True, verbose_name="snapshots")),
                ("images", models.PositiveIntegerField(blank=True, null=True, verbose_name="images")),
                ("max_run_s", models.PositiveIntegerField(blank=True, null=True, verbose_name="longest run (seconds)")),
                (
                    "requests_per_minute",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="API requests a minute"),
                ),
                (
                    "runtimes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=20),
                        blank=True,
                        null=True,
                        size=None,
                        verbose_name="allowed runtimes",
                    ),
                ),
                (
                    "network_mode",
                    models.CharField(
                        choices=[("none", "none"), ("allowlist", "allowlist"), ("public", "public")],
                        default="public",
                        max_length=20,
                        verbose_name="most open network mode",
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)), fields=("is_default",), name="one_default_plan"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                (
                    "team",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="account",
                        serialize=False,
                        to="accounts.team",
                    ),
                ),
                ("overrides", models.JSONField(blank=True, default=dict)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="accounts", to="billing.plan"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "resource",
                    models.CharField(
                        choices=[("cpu", "CPU"), ("memory", "Memory"), ("storage", "Storage")], max_length=10
                    ),
                ),
                (
                    "price",
                    models.DecimalField(
                        decimal_places=8,
                        help_text="Dollars per vCPU-hour of CPU, GiB-hour of memory or GB-month of storage.",
                        max_digits=14,
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["-starts_at", "resource"],
                "constraints": [
                    models.UniqueConstraint(fields=("resource", "starts_at"), name="rates_do_not_overlap"),
                    models.CheckConstraint(condition=models.Q(("price__gte", 0)), name="rate_not_negative"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("subject_id", models.UUIDField(primary_key=True, serialize=False)),
                ("released", models.BooleanField(default=False)),
                ("running_workspaces", models.PositiveIntegerField(default=0)),
                ("workspaces", models.PositiveIntegerField(default=0)),
                ("vcpu", models.PositiveIntegerField(default=0)),
                ("memory_mib", models.PositiveIntegerField(default=0)),
                ("disk_gib", models.PositiveIntegerField(default=0)),
                ("volumes", models.PositiveIntegerField(default=0)),
                ("volume_gib", models.PositiveIntegerField(default=0)),
                ("snapshots", models.PositiveIntegerField(default=0)),
                ("images", models.PositiveIntegerField(default=0)),
                (
                    "team",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.team"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="budget",
            constraint=models.CheckConstraint(condition=models.Q(("amount__gte", 0)), name="budget_not_negative"),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(fields=("budget", "month", "amount", "percent"), name="alert_once"),
        ),
        migrations.AddIndex(
            model_name="interval",
            index=models.Index(fields=["subject_id", "-id"], name="intervals_of_subject"),
        ),
        migrations.AddIndex(
            model_name="interval",
            index=models.Index(fields=["team", "ended_at"], name="intervals_of_team"),
        ),
        migrations.AddConstraint(
            model_name="interval",
            constraint=django.contrib.postgres.constraints.ExclusionConstraint(
                expressions=[
                    ("subject_id", "="),
                    (
                        models.Func(
                            "started_at",
                            "ended_at",
                            function="tstzrange",
                            output_field=django.contrib.postgres.fields.ranges.DateTimeRangeField(),
                        ),
                        "&&",
                    ),
                ],
                name="intervals_do_not_overlap",
            ),
        ),
        migrations.AddConstraint(
            model_name="invoice",
            constraint=models.UniqueConstraint(fields=("team", "month"), name="one_invoice_a_month"),
        ),
        migrations.AddConstraint(
            model_name="credit",
            constraint=models.CheckConstraint(condition=models.Q(("amount__gt", 0)), name="credit_positive"),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(condition=models.Q(("released", False)), fields=["team"], name="reservations_held"),
        ),
    ]
