"""Asking for a set-up, and waiting for it."""

from accounts.callers import Caller
from common.db import db
from common.errors import Conflict, NotFound
from networking.policies import Settings
from networking.schemas import NetworkIn
from workspaces.agent.setup.schemas import SetupIn, SetupOut
from workspaces.lifecycle import requests, waiting
from workspaces.lifecycle.states import State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Setup, Workspace


def with_its_secret(network: NetworkIn | None, wanted: SetupIn | None, inherited: Settings | None) -> NetworkIn | None:
    """Add the set-up's git token to the workspace's secrets, so that later pulls and pushes have it too."""
    if not wanted or not wanted.git_secret:
        return network
    network = network or NetworkIn()
    others = (inherited or {}).get("secrets", []) if network.secrets is None else network.secrets
    return network.model_copy(update={"secrets": list(dict.fromkeys([*others, wanted.git_secret]))})


def add(workspace: Workspace, wanted: SetupIn | None) -> None:
    if wanted and not wanted.is_empty:
        Setup.objects.create(workspace=workspace, **wanted.model_dump(exclude_none=True))
        with changing(workspace) as change:
            change.workspace.setting_up = workspace.setting_up = True


def of(workspace: Workspace) -> Setup:
    if setup := Setup.objects.filter(workspace=workspace).first():
        return setup
    raise NotFound("This workspace was made with no set-up.")


def retry(caller: Caller, workspace: Workspace) -> Workspace:
    """Run a set-up that has ended once more. Existing clones stay as they are."""
    caller.require("write", workspace.id)
    with changing(workspace, caller) as change:
        change.require_present()
        setup = of(workspace)
        if setup.state in Setup.UNFINISHED:
            raise Conflict("The set-up is still at work.", code="busy")
        setup.state, setup.error, setup.output = Setup.State.WAITING, "", ""
        setup.attempt += 1
        setup.save()
        change.workspace.setting_up = True
        requests.run(change, "Woken for its set-up.")
    return change.workspace


async def outcome(workspace: Workspace, *, wait: bool) -> SetupOut:
    """Report how the set-up stands. With `wait`, first wait until it ends or the workspace is put to sleep."""
    if wait:
        await waiting.until(workspace, lambda row: row.wanted != State.RUNNING or not row.setting_up)
    return SetupOut.model_validate(await db(of, workspace))


def forget(caller: Caller, workspace: Workspace) -> None:
    """Delete the record of a set-up that has ended."""
    caller.require("write", workspace.id)
    Setup.objects.filter(workspace=workspace).exclude(state__in=Setup.UNFINISHED).delete()
