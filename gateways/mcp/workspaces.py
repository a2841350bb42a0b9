"""Tools for workspaces, their snapshots and their ports."""

from typing import Literal

from pydantic import Field

from accounts.callers import Caller
from common.db import db
from gateways.mcp.registry import Answer, Tool, WorkspaceName
from previews import passes
from previews.schemas import Port, PreviewIn
from workspaces import access
from workspaces.lifecycle import creation, requests, waiting
from workspaces.models import Snapshot, Workspace
from workspaces.schemas import Cpu, Env, Labels, Lifetime, MemoryMib, Name, WorkspaceIn
from workspaces.snapshots import forks, records, restoring, taking
from workspaces.snapshots.schemas import MAX_CHILDREN, ForkIn, RestoreIn, SnapshotIn

MAX_LISTED = 100

_FACTS = ("id", "name", "state", "reason", "image", "isolation", "cpu", "memory_mib", "disk_gib", "labels")
_TIMERS = ("delete_after_stop_s", "delete_after_suspend_s", "auto_delete_at", "delete_at")


def _shown(workspace: Workspace) -> dict:
    facts = {name: value for name in _FACTS if (value := getattr(workspace, name))}
    return facts | {name: value for name in _TIMERS if (value := getattr(workspace, name)) is not None}


def _snapshot(snapshot: Snapshot) -> dict:
    return {name: getattr(snapshot, name) for name in ("id", "name", "state", "created_at")}


class ListWorkspaces(Tool):
    """List workspaces with their states, newest first. Wakes none of them."""

    scope, read_only = "read", True

    labels: list[str] = Field([], max_length=20, description="Only those with all of these, each as key=value")

    async def run(self, caller: Caller) -> Answer:
        rows = access.labelled(access.workspaces(caller), self.labels).order_by("-created_at")
        return await db(lambda: {"workspaces": list(map(_shown, rows[:MAX_LISTED])), "total": rows.count()})


class CreateWorkspace(Tool):
    """Create a Linux workspace and wait until it runs. Commands run as `user` in /home/user, with sudo.
    It is billed while it runs, suspends itself when idle, and is kept until deleted."""

    scope = "write"

    name: Name | None = None
    image: str | None = Field(None, description="By default `code`: Debian, Python, pandas, Matplotlib, Node and git")
    snapshot: str | None = Field(None, description="Start from this snapshot instead of an image")
    cpu: Cpu | None = None
    memory_mib: MemoryMib | None = None
    env: Env | None = None
    labels: Labels | None = None
    delete_after_s: Lifetime | None = Field(None, description="Delete it after this long, for throwaway work")

    async def run(self, caller: Caller) -> Answer:
        wanted = self.model_dump(exclude_none=True, exclude={"delete_after_s"})
        if not self.snapshot:
            wanted.setdefault("image", "code")
        if self.delete_after_s:
            wanted |= {"lifetime_s": self.delete_after_s, "on_expiry": "delete"}
        return _shown(await waiting.carried_out(await db(creation.create, caller, WorkspaceIn(**wanted))))


class InWorkspace(Tool):
    workspace: WorkspaceName

    async def find(self, caller: Caller) -> Workspace:
        return await db(access.workspace, caller, self.workspace, self.scope)

    async def ask(self, caller: Caller, action: requests.Action) -> Answer:
        return _shown(await waiting.carried_out(await db(requests.request, caller, await self.find(caller), action)))


class SetWorkspaceState(InWorkspace):
    """Suspend a workspace (keeps files and processes), stop it (keeps files only), or start it again.
    One that is listed with `delete_after_suspend_s` or `delete_after_stop_s` is deleted that long afterwards."""

    scope, destructive = "write", True

    action: Literal["start", "suspend", "stop"]

    async def run(self, caller: Caller) -> Answer:
        return await self.ask(caller, self.action)


class DeleteWorkspace(InWorkspace):
    """Delete a workspace and its files. This cannot be undone. Its snapshots and volumes stay,
    except for the copies of volumes that it got as a fork or from a snapshot."""

    scope, destructive = "write", True

    async def run(self, caller: Caller) -> Answer:
        return await self.ask(caller, "delete")


class TakeSnapshot(InWorkspace):
    """Save a workspace's files, and its processes where the runtime can, to restore or to create workspaces from."""

    scope = "write"

    name: Name | None = None

    async def run(self, caller: Caller) -> Answer:
        asked = await db(taking.take, caller, await self.find(caller), SnapshotIn(name=self.name))
        return _snapshot(await taking.taken(asked))


class ListSnapshots(InWorkspace):
    """List a workspace's snapshots, newest first."""

    scope, read_only = "read", True

    async def run(self, caller: Caller) -> Answer:
        rows = records.visible(caller).filter(workspace=await self.find(caller)).order_by("-created_at")
        return await db(lambda: {"snapshots": list(map(_snapshot, rows[:MAX_LISTED])), "total": rows.count()})


class RestoreSnapshot(InWorkspace):
    """Put a workspace back as it was at a snapshot. To undo that, restore the reply's `undo_snapshot_id`."""

    scope, destructive = "write", True

    snapshot: str = Field(description="Its name or id")

    async def run(self, caller: Caller) -> Answer:
        asked = await db(restoring.restore, caller, await self.find(caller), RestoreIn(snapshot=self.snapshot))
        return _shown(await waiting.carried_out(asked)) | {"undo_snapshot_id": asked.undo_snapshot_id}


class ForkWorkspace(InWorkspace):
    """Make independent running copies of a workspace as it is now, to try several things side by side."""

    scope = "write"

    count: int = Field(1, ge=1, le=MAX_CHILDREN)

    async def run(self, caller: Caller) -> Answer:
        asked = await db(forks.fork, caller, await self.find(caller), ForkIn(count=self.count))
        return {"workspaces": list(map(_shown, await forks.running(caller, asked)))}


class SharePort(InWorkspace):
    """Get a URL for a web server in a workspace. Anyone who has the URL can open it until it expires."""

    port: Port
    expires_in_s: int = 3600

    async def run(self, caller: Caller) -> Answer:
        wanted = PreviewIn(port=self.port, expires_in_s=self.expires_in_s)
        link = await db(passes.share, caller, await self.find(caller), wanted)
        return {"url": passes.url_of(link), "expires_at": link.expires_at}
