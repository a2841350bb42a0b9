"""Named lists. An admin keeps them; every team can read and use them."""

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from common.lookup import found
from networking.models import NamedList
from networking.schemas import NewList
from networking.signals import list_changed


@transaction.atomic
def put(caller: Caller, wanted: NewList) -> NamedList:
    caller.require("admin")
    saved, _ = NamedList.objects.update_or_create(wanted.model_dump(), name=wanted.name)
    audit.record_global(caller, "network_list.set", saved.name, entries=saved.entries)
    list_changed.send(NamedList, name=saved.name)
    return saved


@transaction.atomic
def delete(caller: Caller, name: str) -> None:
    """Delete a named list. Workspaces that name it lose what it allowed."""
    caller.require("admin")
    found(NamedList.objects, "network list", name=name).delete()
    audit.record_global(caller, "network_list.delete", name)
    list_changed.send(NamedList, name=name)
