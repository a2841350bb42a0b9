from typing import Any

import django.contrib.postgres.fields
from django.db import migrations, models

from machines.runtimes.table import RUNTIME_OF, WEAK_ISOLATIONS


def keep_what_teams_use(apps: Any, _schema_editor: Any) -> None:
    """Allow the first team both weak isolations, and each other team those that it has ever used."""
    workspaces, builds = (apps.get_model("workspaces", name).objects for name in ("Workspace", "ImageBuild"))
    for number, account in enumerate(apps.get_model("billing", "Account").objects.order_by("team__created_at")):
        used = [
            isolation
            for isolation in WEAK_ISOLATIONS
            if number == 0
            or workspaces.filter(team_id=account.pk, isolation=isolation).exists()
            or builds.filter(
                team_id=account.pk,
                order__sandbox__runtime=RUNTIME_OF[isolation],
                host__runtimes__contains={RUNTIME_OF[isolation]: {"isolation": isolation}},
            ).exists()
        ]
        if used:
            account.overrides["weak_isolations"] = used
            account.save()


class Migration(migrations.Migration):
    dependencies = [("billing", "0002_freeze_history"), ("workspaces", "0008_copies")]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="weak_isolations",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=20),
                blank=True,
                default=list,
                verbose_name="allowed weak isolations",
            ),
        ),
        migrations.RunPython(keep_what_teams_use, migrations.RunPython.noop),
    ]
