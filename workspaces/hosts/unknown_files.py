"""Deleting files that the database cannot account for, on an admin's word. Their host's worker carries it out."""

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from common.celery import wake
from workspaces.models import UnknownFile

SWEEP = "workspaces.tasks.sweep_store"


@transaction.atomic
def delete(caller: Caller, file: UnknownFile) -> UnknownFile:
    caller.require("admin")
    if UnknownFile.objects.filter(pk=file.pk, deleting=False).update(deleting=True):
        details = {"host": file.host.name, "path": file.path, "size_bytes": file.size_bytes}
        audit.record_global(caller, "unknown_file.delete", str(file), **details)
    file.deleting = True
    wake(SWEEP, host=file.host.name)
    return file
