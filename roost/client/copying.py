"""Files and folders, to and from a workspace. Nothing is held whole, and a file is replaced only when complete."""

import os
import posixpath
import stat
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import click
from click.shell_completion import CompletionItem

from guest.filesystem import archive, drafts
from roost.client import options, output
from roost.client.server import Json, Refused, Server, names_in, route


class _Remote:
    def __init__(self, place: str, user: str | None) -> None:
        workspace, _, path = place.partition(":")
        self.server, self.path, self._user = Server.current(), path or ".", user
        self._files = route("workspaces", workspace, "files")

    def request(self, method: str, suffix: str = "", content: Iterator[bytes] | None = None, **params: Any) -> Any:
        params |= {"path": self.path, "user": self._user}
        return self.server.stream(method, self._files + suffix, params=params, content=content)

    def stat(self) -> Json:
        with self.request("GET", "/stat", follow=True) as response:
            response.read()
            return response.json()

    def is_folder(self) -> bool:
        try:
            return self.stat()["type"] == "directory"
        except Refused as error:
            if error.code != "file_not_found":
                raise
            return False


def _is_remote(place: str) -> bool:
    return ":" in place[1:] and "/" not in place.partition(":")[0]


def _complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return names_in("/workspaces", ":")(context, parameter, typed) * bool(typed) or [CompletionItem(typed, type="file")]


@click.command()
@click.argument("source", shell_complete=_complete)
@click.argument("destination", shell_complete=_complete)
@options.user
def cp(source: str, destination: str, user: str | None) -> None:
    """Copy a file or folder to or from WORKSPACE:PATH. `-` is stdin or stdout."""
    if _is_remote(source) == _is_remote(destination):
        raise click.UsageError("Write one side, and only one, as WORKSPACE:PATH.")
    try:
        if _is_remote(source):
            _download(_Remote(source, user), destination)
        else:
            _upload(source, _Remote(destination, user))
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise Refused(f"{error.filename or source}: {error.strerror}", "local_file") from None


def _name_in(path: str) -> str:
    """`.` for a folder that is not named, whose contents then go straight into the destination."""
    name = posixpath.basename(path.rstrip("/"))
    return "." if name in ("", "..", "~") else name


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, archive.BLOCK_BYTES), b"")


def _upload(source: str, remote: _Remote) -> None:
    status = None if source == "-" else Path(source).stat()
    if status and (remote.path.endswith("/") or remote.is_folder()):
        remote.path = posixpath.join(remote.path, _name_in(source))
    regular = status and stat.S_ISREG(status.st_mode)
    with output.transferring(source, status.st_size if status and regular else None) as count:
        if status and stat.S_ISDIR(status.st_mode):
            with closing(_packed(source)) as chunks, remote.request("PUT", "/tar", map(count, chunks)):
                return
        mode = f"{status.st_mode & 0o777:03o}" if status and regular else None
        with click.open_file(source, "rb") as file, remote.request("PUT", "", map(count, _chunks(file)), mode=mode):
            return


def _packed(folder: str) -> Generator[bytes, None, None]:
    with ThreadPoolExecutor() as thread:
        reader, packing = _through_pipe(thread, "wb", partial(archive.pack, folder, [], False))
        with reader:
            yield from _chunks(reader)
        packing.result()  # its failure aborts the request


def _download(remote: _Remote, destination: str) -> None:
    entry = remote.stat()
    is_folder = entry["type"] == "directory"
    if destination != "-" and (destination.endswith("/") or Path(destination).is_dir()):
        # The name is the one that was typed: a guest does not choose where its bytes go.
        destination = str(Path(destination, _name_in(remote.path)))
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
    with (
        remote.request("GET", "/tar" if is_folder else "") as response,
        output.transferring(remote.path, None if is_folder else entry["size_bytes"]) as count,
    ):
        chunks = map(count, response.iter_bytes())
        if destination == "-":
            sys.stdout.buffer.writelines(chunks)
        elif is_folder:
            _unpack(chunks, destination)
        else:
            mode = None if Path(destination).exists() else int(entry["mode"], 8) & 0o755
            with closing(drafts.Draft(destination, mode)) as draft:
                for chunk in chunks:
                    drafts.write_all(draft.descriptor, chunk)
                draft.commit()


def _unpack(chunks: Iterator[bytes], folder: str) -> None:
    with ThreadPoolExecutor() as thread:
        writer, unpacking = _through_pipe(thread, "rb", partial(archive.unpack, folder))
        with suppress(BrokenPipeError), writer:
            writer.writelines(chunks)
        unpacking.result()


def _through_pipe(thread: ThreadPoolExecutor, mode: str, job: Callable[[IO[bytes]], object]) -> tuple[IO[bytes], Any]:
    """Run `job` on one end of a pipe. Returns the other end, and the job's future."""
    ends = dict(zip(("rb", "wb"), os.pipe(), strict=True))
    theirs = os.fdopen(ends.pop(mode), mode)

    def run() -> None:
        with theirs:
            job(theirs)

    [(other_mode, ours)] = ends.items()
    return os.fdopen(ours, other_mode), thread.submit(run)
