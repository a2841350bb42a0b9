"""Changing a repository, and exchanging commits with its remotes."""

import re

from common.errors import Conflict
from workspaces.agent.files import entries
from workspaces.agent.files.schemas import FolderIn
from workspaces.agent.git import schemas
from workspaces.agent.git.reading import log, status
from workspaces.agent.git.running import run, split_credential, text
from workspaces.agent.git.schemas import GitStatus
from workspaces.agent.guests import Guest

_DEFAULT_IDENTITY = {"NAME": "Roost", "EMAIL": "roost@localhost"}


def _flag(name: str, value: object) -> str | None:
    if value is True:
        return f"--{name}"
    return f"--{name}={value}" if value else None


async def init(guest: Guest, wanted: schemas.InitIn) -> GitStatus:
    await entries.make_folder(guest, FolderIn(path=wanted.path, user=wanted.user))
    await run(guest, wanted, "-c", f"init.defaultBranch={wanted.branch}", "init", _flag("bare", wanted.bare))
    return GitStatus(branch=wanted.branch, files=[]) if wanted.bare else await status(guest, wanted)


async def clone(guest: Guest, wanted: schemas.CloneIn) -> GitStatus:
    url, credential = split_credential(wanted.url, wanted)
    options = (
        _flag("branch", wanted.branch),
        _flag("depth", wanted.depth),
        _flag("recurse-submodules", wanted.submodules),
    )
    folder = wanted.path
    if re.match(r"~(/|$)", folder):
        folder = (await entries.make_folder(guest, FolderIn(path=folder, user=wanted.user))).path
    await run(
        guest, wanted, "clone", "--quiet", *options, "--", url, folder, in_repository=False, credential=credential
    )
    if commit := wanted.commit:
        if not await text(guest, wanted, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}", check=False):
            await run(guest, wanted, "fetch", _flag("depth", wanted.depth), "origin", commit, credential=credential)
            commit = "FETCH_HEAD"
        await run(guest, wanted, "checkout", "--detach", commit, "--")
        if wanted.submodules:
            await run(guest, wanted, "submodule", "update", "--init", "--recursive", credential=credential)
    return await status(guest, wanted)


async def create_branch(guest: Guest, wanted: schemas.BranchIn) -> GitStatus:
    await run(guest, wanted, *(["checkout", "-b"] if wanted.checkout else ["branch"]), wanted.name, wanted.start)
    return await status(guest, wanted)


async def delete_branch(guest: Guest, wanted: schemas.DeleteBranchIn) -> None:
    await run(guest, wanted, "branch", "--delete", _flag("force", wanted.force), wanted.name)


async def checkout(guest: Guest, wanted: schemas.CheckoutIn) -> GitStatus:
    await run(
        guest, wanted, "checkout", wanted.ref, "--"
    )  # without the dashes, a file's name would discard its changes
    return await status(guest, wanted)


async def add(guest: Guest, wanted: schemas.AddIn) -> GitStatus:
    await run(guest, wanted, "add", "--all", "--", *wanted.files)
    return await status(guest, wanted)


async def commit(guest: Guest, wanted: schemas.CommitIn) -> schemas.Commit:
    if wanted.all:
        await run(guest, wanted, "add", "--all")
    env = await _identity(guest, wanted, NAME=wanted.author_name, EMAIL=wanted.author_email)
    await run(guest, wanted, "commit", _flag("allow-empty", wanted.allow_empty), "-m", wanted.message, env=env)
    return (await log(guest, schemas.LogIn(path=wanted.path, user=wanted.user, limit=1))).items[0]


async def push(guest: Guest, wanted: schemas.PushIn) -> GitStatus:
    remote, credential = await _remote(guest, wanted, "--push")
    has_upstream = await text(guest, wanted, "rev-parse", f"{wanted.branch or ''}@{{upstream}}", check=False)
    options = (_flag("force-with-lease", wanted.force), _flag("set-upstream", not has_upstream))
    await run(guest, wanted, "push", *options, remote, wanted.branch or "HEAD", credential=credential)
    return await status(guest, wanted)


async def pull(guest: Guest, wanted: schemas.PullIn) -> GitStatus:
    remote, credential = await _remote(guest, wanted)
    strategy = {"ff-only": "--ff-only", "merge": "--no-rebase", "rebase": "--rebase"}[wanted.strategy]
    env = await _identity(guest, wanted)
    await run(guest, wanted, "pull", strategy, remote, wanted.branch, env=env, credential=credential)
    return await status(guest, wanted)


async def _identity(guest: Guest, where: schemas.RepositoryIn, **given: str | None) -> dict[str, str]:
    """Return the variables that name a commit's author.

    They hold what was asked for, else the user's own settings apply, else a default lets the commit succeed.
    """
    known = await text(guest, where, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT", check=False)
    chosen = ({} if known else _DEFAULT_IDENTITY) | {part: value for part, value in given.items() if value}
    return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in chosen.items()}


async def _remote(guest: Guest, wanted: schemas.RemoteIn, *options: str) -> tuple[str, dict[str, str] | None]:
    remote = wanted.remote
    if not remote:
        branch = wanted.branch or await text(guest, wanted, "symbolic-ref", "--short", "HEAD", check=False)
        remote = await text(guest, wanted, "config", f"branch.{branch}.remote", check=False) or "origin"
    url = await text(guest, wanted, "remote", "get-url", *options, "--", remote, check=False)
    if url:
        return remote, split_credential(url, wanted)[1]
    if not re.search("[:/]", remote):
        await run(guest, wanted, "rev-parse", "--git-dir")
        raise Conflict(f"The repository has no remote named {remote}. Name one, or give its URL.", code="git_failed")
    return split_credential(remote, wanted)
