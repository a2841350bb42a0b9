"""Reading, writing and arranging files, with the rights of the user who asks."""

import asyncio
import contextlib
import errno
import functools
import inspect
import os
import shutil
import stat
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from guest import hold, process_tree, tasks, users, wire
from guest.filesystem import attributes, drafts, durable, entries
from guest.filesystem.inotify import Watcher
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message

T = TypeVar("T")


def _on_a_path(name: str) -> Callable[[Callable[..., Message]], Callable[..., Message]]:
    """Offer a blocking function as an operation. It runs as `user`, and its paths arrive absolute."""

    def register(function: Callable[..., Message]) -> Callable[..., Message]:
        known = inspect.signature(function).parameters

        @operation(name)
        async def handler(stream: Stream, path: str, user: str | None = None, **given: Any) -> Message:
            account = users.lookup(user)
            given = {name: value for name, value in given.items() if name in known}
            if "destination" in given:
                given["destination"] = users.locate(given["destination"], account)
            return await users.run_as(account, functools.partial(function, users.locate(path, account), **given))

        return function

    return register


@_on_a_path("files.stat")
def describe(path: str, follow: bool = False) -> Message:
    return entries.describe(path, entries.Names(), follow=follow)


@_on_a_path("files.list")
def list_folder(path: str, depth: int = 1, limit: int = 1000, after: str = "") -> Message:
    walked = entries.walk(path, depth, after=after.split("/") if after else ())
    return entries.page(path, walked, limit, functools.partial(entries.describe, names=entries.Names()))


@_on_a_path("files.mkdir")
def make_folder(path: str, mode: int | None = None, exist_ok: bool = True) -> Message:
    is_new = not os.path.lexists(path)
    os.makedirs(path, 0o777 if mode is None else mode, exist_ok)
    if is_new:
        durable.settle(os.path.dirname(path))
    return change(path, mode=mode)


@_on_a_path("files.change")
def change(
    path: str,
    mode: int | None = None,
    owner: str | None = None,
    group: str | None = None,
    size_bytes: int | None = None,
    modified_at: float | None = None,
    accessed_at: float | None = None,
) -> Message:
    if size_bytes is not None:
        os.truncate(path, size_bytes)
    if owner or group:
        os.chown(path, users.lookup(owner).uid if owner else -1, users.lookup(f"0:{group}").gid if group else -1)
    if mode is not None:
        os.chmod(path, mode)
    if modified_at is not None or accessed_at is not None:
        old = os.stat(path)
        accessed_at = old.st_atime if accessed_at is None else accessed_at
        os.utime(path, (accessed_at, old.st_mtime if modified_at is None else modified_at))
    if os.path.isfile(path) or os.path.isdir(path):
        durable.sync_path(path)
    return describe(path, follow=True)


@_on_a_path("files.move")
def move(path: str, destination: str, overwrite: bool = False) -> Message:
    os.lstat(path)
    if not overwrite and os.path.lexists(destination):
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST), destination)
    drafts.make_parents(destination)
    try:
        os.rename(path, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_across(path, destination)
    else:
        durable.settle(os.path.dirname(destination))
    return describe(destination)


def _move_across(path: str, destination: str) -> None:
    """Move to another file system by copying. The source stays until the copy is whole and in place."""
    draft = drafts.beside(destination)
    try:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            shutil.copytree(path, draft, symlinks=True, copy_function=_copy)
        else:
            _copy(path, draft)
        os.rename(draft, destination)
        durable.settle(os.path.dirname(destination))
    except shutil.Error as error:
        raise Refusal("EINVAL", f"Not all of {path} could be copied, so nothing was moved: {error}") from None
    finally:
        with contextlib.suppress(FileNotFoundError):
            _remove(draft, recursive=True)
    _remove(path, recursive=True)


def _copy(source: str, target: str) -> None:
    shutil.copy2(source, target, follow_symlinks=False)
    if not os.path.islink(target):
        durable.sync_path(target)


@_on_a_path("files.link")
def link(path: str, target: str, hard: bool = False) -> Message:
    if hard:
        os.link(os.path.join(os.path.dirname(path), target), path)
    else:
        os.symlink(target, path)
    durable.settle(os.path.dirname(path))
    return describe(path)


@_on_a_path("files.remove")
def remove(path: str, recursive: bool = False) -> Message:
    with _emptying_open_files(path) if hold.is_held() else contextlib.nullcontext():
        _remove(path, recursive)
    return {}


def _remove(path: str, recursive: bool) -> None:
    folder = os.path.realpath(os.path.dirname(path))
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif not recursive:
        os.rmdir(path)
    elif os.path.samefile(path, "/") or path.endswith("/.."):
        raise Refusal("EINVAL", f"Refusing to remove {path}. Name the folder itself, and not the root.")
    else:
        shutil.rmtree(path)
    durable.settle(folder)


@contextlib.contextmanager
def _emptying_open_files(path: str) -> Iterator[None]:
    """Empty the files that the block deletes and that a paused process has open, which would keep their space."""
    inside = os.path.join(os.path.realpath(path), "")
    opened = {target for _, _, target in process_tree.descriptors() if f"{target}/".startswith(inside)}
    with contextlib.ExitStack() as closing:
        descriptors = {}
        for target in opened:
            with contextlib.suppress(OSError):
                if os.stat(target).st_nlink == 1:  # asked first, since gVisor does not count a link that has gone
                    descriptors[target] = drafts.open_regular(target, os.O_WRONLY)
                    closing.callback(os.close, descriptors[target])
        yield
        for target, descriptor in descriptors.items():
            if not os.path.lexists(target):
                os.ftruncate(descriptor, 0)
                durable.sync(descriptor)


@contextlib.asynccontextmanager
async def _held(user: users.User, acquire: Callable[[], T], release: Callable[[T], object]) -> AsyncIterator[tuple]:
    """Acquire a resource on a thread, and yield it with a function that works on it as the user.

    Cancelling cannot stop a thread, so the release waits for the last piece of work.
    """
    last = acquiring = asyncio.ensure_future(users.run_as(user, acquire))

    async def work(function: Callable[..., Any], *args: Any) -> Any:
        nonlocal last
        last = asyncio.ensure_future(users.run_as(user, function, *args))
        return await asyncio.shield(last)

    async def let_go() -> None:
        await asyncio.wait([last])
        if not acquiring.exception():
            await users.run_as(user, release, acquiring.result())

    try:
        yield await asyncio.shield(acquiring), work
    finally:
        await asyncio.shield(tasks.background(let_go()))


@operation("files.read")
async def read(stream: Stream, path: str, user: str | None = None, offset: int = 0, length: int | None = None) -> None:
    """Send a file's bytes, after a note with their number where the file knows it."""
    account = users.lookup(user)
    path = users.locate(path, account)
    async with _held(account, lambda: drafts.open_regular(path, os.O_RDONLY), os.close) as (descriptor, work):
        status = os.fstat(descriptor)
        chunk = await work(os.pread, descriptor, wire.CHUNK_BYTES, offset)
        size: int | None = max(status.st_size - offset, 0)
        if len(chunk) != min(size or 0, wire.CHUNK_BYTES):  # as under /proc and /sys
            size = None
        left = min(each for each in (size, length, 2**63) if each is not None)
        await stream.note({"size_bytes": None if size is None else left})
        while chunk := chunk[:left]:
            await stream.send(chunk)
            offset, left = offset + len(chunk), left - len(chunk)
            chunk = await work(os.pread, descriptor, wire.CHUNK_BYTES, offset) if left else b""
        if size is not None and left:
            raise Refusal("ESTALE", f"{path} became shorter while it was being read.")


@operation("files.write")
async def write(
    stream: Stream,
    path: str,
    user: str | None = None,
    mode: int | None = None,
    offset: int | None = None,
    append: bool = False,
    xattrs: dict[str, str] | None = None,
) -> Message:
    """Write the stream's bytes to a file, after a note that it is ready.

    The write is atomic, except with `offset` or `append`.
    """
    account = users.lookup(user)
    if path.endswith("/"):
        raise OSError(errno.EISDIR, "The name of a file cannot end in a slash", path)
    path = users.locate(path, account)

    def begin() -> drafts.Draft | drafts.InPlace:
        drafts.make_parents(path)
        return drafts.InPlace(path, mode, offset) if append or offset is not None else drafts.Draft(path, mode)

    async with _held(account, begin, lambda file: file.close()) as (file, work):
        await stream.note({})
        async for chunk in stream:
            hold.check("files.write")
            await work(drafts.write_all, file.descriptor, chunk)
        if xattrs:
            await work(attributes.write, file.descriptor, xattrs)
        await work(file.commit)
        return await work(describe, path, True)


@operation("files.watch", counts="nothing")
async def watch(
    stream: Stream, path: str, user: str | None = None, recursive: bool = False, exclude: tuple[str, ...] = ()
) -> None:
    account = users.lookup(user)
    path = users.locate(path, account)
    async with _held(account, lambda: Watcher(path, recursive, exclude), Watcher.close) as (watcher, work):
        await work(watcher.start)
        await stream.note({"type": "started", "path": entries.printable(path), "name": "", "is_directory": True})
        while not watcher.ended:
            await tasks.readable(watcher.descriptor)
            for event in await work(watcher.read):
                await stream.note(event)
