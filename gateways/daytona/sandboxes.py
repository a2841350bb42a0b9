"""Finding and making sandboxes. Every workspace of the team is one."""

from contextlib import suppress
from uuid import UUID

from django.db import transaction

from accounts.callers import Caller
from accounts.scopes import Scope
from billing import quota
from common.db import db
from common.errors import NotFound
from gateways.daytona import snapshots
from gateways.daytona.inputs import SandboxIn
from gateways.daytona.models import Sandbox
from workspaces import access
from workspaces.agent.guests import Guest
from workspaces.images import builds
from workspaces.images.schemas import ImageIn
from workspaces.lifecycle import creation
from workspaces.models import ImageBuild, Workspace
from workspaces.schemas import WorkspaceIn

DEFAULT_IMAGE = "code"


def workspace(caller: Caller, reference: str, scope: Scope = "read") -> Workspace:
    try:
        return access.workspace(caller, reference, scope)
    except NotFound:
        if (sandbox := by_id(caller, reference)) and sandbox.workspace_id:
            return access.workspace(caller, sandbox.workspace_id, scope)
        raise


async def reach(caller: Caller, reference: str, *, kind: type[Guest] = Guest) -> Guest:
    guest = kind(caller, await db(workspace, caller, reference, "use"))
    await guest.wake()
    return guest


def by_id(caller: Caller, reference: str) -> Sandbox | None:
    with suppress(ValueError):
        return Sandbox.objects.filter(team=caller.team, pk=UUID(reference)).select_related("build__host").first()
    return None


def waiting_for_image(caller: Caller, reference: str) -> Sandbox | None:
    sandbox = by_id(caller, reference)
    if sandbox is None or sandbox.workspace_id or not sandbox.build:
        return None
    caller.require("read")
    return sandbox


def of(row: Workspace) -> Sandbox:
    """Return a workspace's sandbox row, or an unsaved default if Daytona's SDK has never changed it."""
    return getattr(row, "daytona", None) or Sandbox(id=row.id, team_id=row.team_id, workspace_id=row.id)


def stored(row: Workspace, **changes: object) -> Sandbox:
    new = {"id": row.id, "team_id": row.team_id, **changes}
    return Sandbox.objects.update_or_create(workspace=row, defaults=changes, create_defaults=new)[0]


@transaction.atomic
def create(caller: Caller, wanted: SandboxIn) -> Sandbox:
    """Create a sandbox. If its image must be built first, it has no workspace until `finish`."""
    caller.require("write")
    quota.lock(caller.team.id)
    sandbox = Sandbox(team=caller.team, public=bool(wanted.public))
    build_info = wanted.build_info
    if build_info and not access.images(caller).filter(name=build_info.image_name).exists():
        WorkspaceIn(**wanted.for_workspace(caller))  # a mistake is refused before the build, not after it
        begun = builds.visible(caller).filter(name=build_info.image_name, state__in=ImageBuild.PENDING).first()
        sandbox.build = begun or builds.start(
            caller, ImageIn(name=build_info.image_name, dockerfile=build_info.dockerfile)
        )
        sandbox.order = wanted.model_dump(exclude_unset=True)
    else:
        sandbox.workspace = _make_workspace(caller, wanted)
        sandbox.id = sandbox.workspace.id
    sandbox.save(force_insert=True)
    return sandbox


@transaction.atomic
def finish(caller: Caller, sandbox: Sandbox) -> Workspace:
    """Create the workspace of a sandbox whose image is now ready.

    The SDK's next poll calls this, so a client that has given up is not billed.
    """
    quota.lock(caller.team.id)
    sandbox.refresh_from_db()
    if sandbox.workspace_id is None:
        sandbox.workspace, sandbox.order = _make_workspace(caller, SandboxIn(**sandbox.order)), {}
        sandbox.save()
    return workspace(caller, str(sandbox.id))


def _make_workspace(caller: Caller, wanted: SandboxIn) -> Workspace:
    name = wanted.build_info.image_name if wanted.build_info else wanted.snapshot or DEFAULT_IMAGE
    return creation.create(caller, WorkspaceIn(**snapshots.start_from(caller, name) | wanted.for_workspace(caller)))
