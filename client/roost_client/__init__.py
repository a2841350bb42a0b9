"""The Python SDK for Roost's persistent Linux workspaces.

    from roost_client import Roost

    with Roost().workspaces.create(delete_on_exit=True) as box:
        print(box.exec("echo hi").stdout)

`AsyncRoost` is the same for asyncio. `roost_client.models` has every reply's type, and `roost_client.options` the
keyword arguments.
"""

from roost_client.aio.client import AsyncRoost
from roost_client.aio.commands import AsyncCommand, AsyncSession
from roost_client.aio.git import AsyncRepository
from roost_client.aio.images import AsyncBuild
from roost_client.aio.snapshots import AsyncSnapshot
from roost_client.aio.terminals import AsyncTerminal
from roost_client.aio.volumes import AsyncVolume
from roost_client.aio.workspaces import AsyncWorkspace
from roost_client.errors import (
    BadReply,
    BuildFailed,
    CommandFailed,
    Conflict,
    ConnectionFailed,
    Forbidden,
    InvalidRequest,
    NotConfigured,
    NotFound,
    RateLimited,
    RoostError,
    ServerError,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from roost_client.models import CodeResult, Entry, ExecResult, Image, Output, Preview
from roost_client.sync.client import Roost
from roost_client.sync.commands import Command, Session
from roost_client.sync.git import Repository
from roost_client.sync.images import Build
from roost_client.sync.snapshots import Snapshot
from roost_client.sync.terminals import Terminal
from roost_client.sync.volumes import Volume
from roost_client.sync.workspaces import Workspace

__all__ = [
    "AsyncBuild",
    "AsyncCommand",
    "AsyncRepository",
    "AsyncRoost",
    "AsyncSession",
    "AsyncSnapshot",
    "AsyncTerminal",
    "AsyncVolume",
    "AsyncWorkspace",
    "BadReply",
    "Build",
    "BuildFailed",
    "CodeResult",
    "Command",
    "CommandFailed",
    "Conflict",
    "ConnectionFailed",
    "Entry",
    "ExecResult",
    "Forbidden",
    "Image",
    "InvalidRequest",
    "NotConfigured",
    "NotFound",
    "Output",
    "Preview",
    "RateLimited",
    "Repository",
    "Roost",
    "RoostError",
    "ServerError",
    "Session",
    "Snapshot",
    "Terminal",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Volume",
    "Workspace",
]
