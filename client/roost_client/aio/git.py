"""Git in a workspace."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from roost_client import options
from roost_client.aio.api import AsyncApi, AsyncRoutes
from roost_client.models import Branch, Commit, GitStatus, Json
from roost_client.wire import Request


class AsyncRepository(AsyncRoutes):
    """A git repository in a workspace. Git runs there, under the workspace's network policy."""

    def __init__(self, api: AsyncApi, path: str, folder: str) -> None:
        super().__init__(api, path)
        self.folder = folder
        """Where it is in the workspace."""

    async def clone(self, url: str, **settings: Unpack[options.Clone]) -> GitStatus:
        """Clone a repository into this folder."""
        return GitStatus(await self._post("clone", settings, url=url))

    async def init(self, **settings: Unpack[options.Init]) -> GitStatus:
        """Start an empty repository in this folder."""
        return GitStatus(await self._post("init", settings))

    async def status(self, **settings: Unpack[options.Git]) -> GitStatus:
        """Return the branch and the changed files."""
        return GitStatus(await self._get("status", settings))

    async def diff(self, **settings: Unpack[options.Diff]) -> bytes:
        """Return a patch for `git apply`, with new and binary files. It is bytes, as files may be in any encoding."""
        request = Request("GET", f"{self._path}/diff", params={"path": self.folder, **settings})
        return (await self._api.send(request)).content

    async def log(self, **settings: Unpack[options.Log]) -> list[Commit]:
        """Return the latest commits, newest first: 50 unless `limit` says otherwise."""
        return [Commit(item) for item in (await self._get("log", settings))["items"]]

    async def branches(self, **settings: Unpack[options.Git]) -> list[Branch]:
        """Return the local and remote branches."""
        return [Branch(item) for item in (await self._get("branches", settings))["items"]]

    async def create_branch(self, name: str, **settings: Unpack[options.NewBranch]) -> GitStatus:
        """Make a branch, and switch to it unless `checkout` is False."""
        return GitStatus(await self._post("branches", settings, name=name))

    async def delete_branch(self, name: str, *, force: bool = False, **settings: Unpack[options.Git]) -> None:
        """Delete a branch. One that is not merged needs `force`."""
        params = {"path": self.folder, "name": name, "force": force, **settings}
        await self._api.call("DELETE", f"{self._path}/branches", params=params)

    async def checkout(self, ref: str, **settings: Unpack[options.Git]) -> GitStatus:
        """Switch to a branch, tag or commit."""
        return GitStatus(await self._post("checkout", settings, ref=ref))

    async def add(self, files: str | Sequence[str] = (), **settings: Unpack[options.Git]) -> GitStatus:
        """Stage these files, or by default every change."""
        return GitStatus(await self._post("add", settings, files=[files] if isinstance(files, str) else files))

    async def commit(self, message: str, **settings: Unpack[options.NewCommit]) -> Commit:
        """Commit what is staged, or with `all` every change."""
        return Commit(await self._post("commit", settings, message=message))

    async def push(self, **settings: Unpack[options.Push]) -> GitStatus:
        """Push a branch, by default the current one."""
        return GitStatus(await self._post("push", settings))

    async def pull(self, **settings: Unpack[options.Pull]) -> GitStatus:
        """Pull a branch, by fast-forward only unless `strategy` says otherwise."""
        return GitStatus(await self._post("pull", settings))

    async def _get(self, action: str, settings: Mapping[str, Any]) -> Json:
        return await self._api.call("GET", f"{self._path}/{action}", params={"path": self.folder, **settings})

    async def _post(self, action: str, settings: Mapping[str, Any], **fields: Any) -> Json:
        return await self._api.call("POST", f"{self._path}/{action}", {"path": self.folder, **fields, **settings})
