"""Idempotency keys for making volumes, snapshots, image builds and preview links. A workspace keeps its own key."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Model
from django.utils import timezone
from pydantic import BaseModel

from accounts.callers import Caller
from billing import quota
from common.errors import Conflict
from workspaces.lifecycle.states import GONE
from workspaces.models import CreateKey

M = TypeVar("M", bound=Model)

KEPT = timedelta(hours=24)


@transaction.atomic
def once(key: str, kind: type[M], make: Callable[..., M], caller: Caller, *args: Any) -> M:
    """Call `make(caller, *args)`, unless an earlier request with this key did: then return the row that it made.

    A key counts only for the credential that sent it, whose right was checked the first time. If the row has been
    deleted since, a new one is made.
    """
    if not key:
        return make(caller, *args)
    quota.lock(caller.team.id)
    name = _digest(kind.__name__, caller.user.pk, caller.key and caller.key.pk, key)
    request = _digest(*(each.model_dump_json() if isinstance(each, BaseModel) else each.pk for each in args))
    if earlier := CreateKey.objects.filter(pk=name).first():
        if earlier.request_digest != request:
            raise conflict()
        row = kind._default_manager.select_related().filter(pk=earlier.row_id).first()
        if row and getattr(row, "state", None) not in GONE:
            return row
    row = make(caller, *args)
    CreateKey(name, request_digest=request, row_id=row.pk).save()
    return row


def conflict() -> Conflict:
    message = "This Idempotency-Key was used for a different request. Send the same body, or a new key."
    return Conflict(message, code="idempotency_conflict")


def sweep() -> None:
    CreateKey.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
