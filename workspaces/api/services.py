"""Services: commands that the agent keeps running."""

from typing import Any

from django.http import HttpResponseBase
from ninja import Query, Router, Status

from accounts.callers import ApiRequest
from common import streams
from common.api import Page, Text
from common.db import db
from workspaces import access
from workspaces.agent import guests, services
from workspaces.agent.fields import Name
from workspaces.agent.services import LogIn, Service, ServiceIn
from workspaces.api.commands import page_reply

router = Router(tags=["services"])

SERVICE = "/workspaces/{id}/services/{name}"


@router.get("/workspaces/{id}/services", response=Page[Service])
async def list_services(request: ApiRequest, id: Text) -> dict[str, Any]:
    """List the workspace's services. This does not wake it."""
    return {"items": await services.of(await db(access.workspace, request.auth, id, "use"))}


@router.get(SERVICE, response=Service)
async def get_service(request: ApiRequest, id: Text, name: Name) -> Service:
    return await services.get(await db(access.workspace, request.auth, id, "use"), name)


@router.put(SERVICE, response=Service)
async def put_service(request: ApiRequest, id: Text, name: Name, body: ServiceIn) -> Service:
    """Define a service, which starts now, whenever it ends, and after every boot.

    A changed definition restarts the service; the same one does not.
    """
    return await services.put(request.auth, await db(access.workspace, request.auth, id, "write"), name, body)


@router.delete(SERVICE, response={204: None})
async def delete_service(request: ApiRequest, id: Text, name: Name) -> Status[None]:
    await services.remove(request.auth, await db(access.workspace, request.auth, id, "write"), name)
    return Status(204, None)


@router.post(f"{SERVICE}/restart", response={204: None})
async def restart_service(request: ApiRequest, id: Text, name: Name) -> Status[None]:
    await services.restart(await guests.reach(request.auth, id), name)
    return Status(204, None)


@router.get(f"{SERVICE}/logs", openapi_extra=streams.replies_with(streams.BYTES, "One page of stdout and stderr"))
async def read_service_log(request: ApiRequest, id: Text, name: Name, wanted: Query[LogIn]) -> HttpResponseBase:
    """Read a page of a service's log.

    The headers Roost-Offset, Roost-Next-Offset and Roost-Total-Bytes say where the page lies in the whole.
    """
    return page_reply(await services.log(await guests.reach(request.auth, id), name, wanted), f"{name}.log")
