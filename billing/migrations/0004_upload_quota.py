from typing import Any

from django.conf import settings
from django.db import migrations, models


def limit_uploads(apps: Any, schema_editor: Any) -> None:
    """Give each plan but the unlimited one the fixed cap that all teams had before."""
    plans = apps.get_model("billing", "Plan").objects.exclude(name="Unlimited")
    plans.update(upload_mib=2 * settings.MAX_IMAGE_GIB * 1024)


class Migration(migrations.Migration):
    dependencies = [("billing", "0003_weak_isolations")]

    operations = [
        migrations.AddField(
            "plan", "upload_mib", models.PositiveIntegerField(blank=True, null=True, verbose_name="uploads (MiB)")
        ),
        migrations.AddField("reservation", "upload_mib", models.PositiveIntegerField(default=0)),
        migrations.RunPython(limit_uploads, migrations.RunPython.noop),
    ]
