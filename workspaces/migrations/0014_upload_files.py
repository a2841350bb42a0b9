import math
import os
from typing import Any

from django.conf import settings
from django.db import migrations

from machines import store


def write_files(apps: Any, schema_editor: Any) -> None:
    """Move each upload from the database to a file on this host, and count it toward its team's quota."""
    uploads = apps.get_model("workspaces", "Upload").objects
    uploads.filter(sha256="").delete()  # cut off by the upgrade
    here = apps.get_model("workspaces", "Host").objects.filter(name=settings.ROOST_HOST_NAME).first()
    for upload in uploads.all():
        settings.LAYOUT.uploads.mkdir(mode=0o700, exist_ok=True)
        with settings.LAYOUT.upload(str(upload.pk)).open("wb") as file:
            file.writelines(upload.chunks.order_by("pk").values_list("data", flat=True).iterator(4))
            file.flush()
            os.fsync(file.fileno())
        store.sync(settings.LAYOUT.uploads)
        uploads.filter(pk=upload.pk).update(host=here or upload.host_id)
        apps.get_model("billing", "Reservation").objects.update_or_create(
            subject_id=upload.pk, team_id=upload.team_id, defaults={"upload_mib": math.ceil(upload.size_bytes / 2**20)}
        )
    schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # a table with checks outstanding cannot be dropped


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0013_used_keys"), ("billing", "0004_upload_quota")]

    operations = [
        migrations.RunPython(write_files, migrations.RunPython.noop),
        migrations.DeleteModel("UploadChunk"),
    ]
