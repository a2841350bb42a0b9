"""REST for secrets and named lists."""

from typing import Any

from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common.api import Page, Paging, Text, page
from common.lookup import found
from networking import lists, schemas, vault
from networking.models import NamedList, Secret

router = Router(tags=["networking"])


@router.get("/secrets", response=Page[schemas.SecretOut])
def list_secrets(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List the team's secrets. No route returns a value."""
    return page(vault.visible(request.auth), paging)


@router.post("/secrets", response={201: schemas.SecretOut})
def create_secret(request: ApiRequest, body: schemas.SecretIn) -> Status[Secret]:
    """Create a secret.

    With `domains`, guests get a placeholder, which the proxy replaces in requests to those domains.
    """
    return Status(201, vault.create(request.auth, body))


@router.get("/secrets/{name}", response=schemas.SecretOut)
def get_secret(request: ApiRequest, name: Text) -> Secret:
    return found(vault.visible(request.auth), "secret", name=name)


@router.patch("/secrets/{name}", response=schemas.SecretOut)
def change_secret(request: ApiRequest, name: Text, body: schemas.SecretPatch) -> Secret:
    """Change a secret. A bound secret keeps its placeholder, so running programs send the new value with no restart."""
    return vault.change(request.auth, name, body)


@router.delete("/secrets/{name}", response={204: None})
def delete_secret(request: ApiRequest, name: Text) -> Status[None]:
    vault.delete(request.auth, name)
    return Status(204, None)


@router.get("/network-lists", response=Page[schemas.ListOut])
def list_network_lists(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """List the named lists, which a workspace can give in `network.lists`."""
    request.auth.require("read")
    return page(NamedList.objects.all(), paging)


@router.put("/admin/network-lists/{name}", response=schemas.ListOut)
def put_network_list(request: ApiRequest, name: schemas.Slug, body: schemas.ListIn) -> NamedList:
    """Create or replace a named list. Running workspaces that name the list follow the change."""
    return lists.put(request.auth, schemas.NewList(name=name, **body.model_dump()))


@router.delete("/admin/network-lists/{name}", response={204: None})
def delete_network_list(request: ApiRequest, name: schemas.Slug) -> Status[None]:
    lists.delete(request.auth, name)
    return Status(204, None)
