"""Runs the image's git, and lends it a credential that is in no file, argument or variable."""

import asyncio
import os
import signal
from contextlib import ExitStack, suppress

from guest import processes, tasks, users
from guest.registry import Refusal, operation
from guest.stream import Stream
from guest.wire import Message

MAX_ERROR_BYTES = 8000
_GRACE_S = 3
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_HELPER = '!f() { test "$1" = get && cat /proc/self/fd/3; }; f'


def _offer_credential(origin: str, username: str, password: str, undo: ExitStack) -> tuple[int, list[str]]:
    """A file in memory for git to inherit, and the options that make it the only source of credentials."""
    descriptor = os.memfd_create("credential")
    undo.callback(os.close, descriptor)
    undo.callback(os.ftruncate, descriptor, 0)  # git's background maintenance may hold it for longer
    os.write(descriptor, f"username={username}\npassword={password}\n".encode())
    # The empty helper drops those of the user's own settings, which git would ask to store the password.
    return descriptor, ["-c", "credential.helper=", "-c", f"credential.{origin}.helper={_HELPER}"]


async def _drain(descriptor: int, kept: bytearray, limit_bytes: int, *, keep_end: bool) -> None:
    while True:
        await tasks.readable(descriptor)
        if not (data := os.read(descriptor, 1 << 16)):
            return
        kept += data
        del kept[slice(None, -limit_bytes) if keep_end else slice(limit_bytes, None)]


def _stop(process: processes.Process) -> None:
    """End git, with SIGTERM first so that it removes its locks and a half-made clone."""
    if not process.exited.done():
        process.signal(signal.SIGTERM)
        asyncio.get_running_loop().call_later(_GRACE_S, process.kill)


@operation("git.run")
async def run(
    stream: Stream,
    arguments: list[str],
    timeout_s: float,
    max_bytes: int,
    cwd: str | None = None,
    user: str | None = None,
    env: dict[str, str] | None = None,
    credential: dict[str, str] | None = None,
) -> Message:
    """Run git, and send up to `max_bytes` of its stdout once it has ended."""
    output, errors = bytearray(), bytearray()
    with ExitStack() as undo:
        fds: dict[int, int] = {}
        options: list[str] = []
        if credential:
            fds[3], options = _offer_credential(
                credential["origin"], credential["username"], credential["password"], undo
            )
        with ExitStack() as theirs:
            readers = []
            for number, kept, limit_bytes in ((1, output, max_bytes), (2, errors, MAX_ERROR_BYTES)):
                ours, fds[number] = os.pipe()
                theirs.callback(os.close, fds[number])
                readers.append(tasks.background(_drain(ours, kept, limit_bytes, keep_end=number == 2)))
                readers[-1].add_done_callback(lambda _, ours=ours: os.close(ours))  # type: ignore[misc]
                undo.callback(readers[-1].cancel)
            try:
                argv, account = ["git", *options, *arguments], users.lookup(user)
                process = processes.spawn(argv, user=account, cwd=cwd, env=_ENV | (env or {}), fds=fds)
            except FileNotFoundError:
                raise Refusal("no_git", "The workspace has no git. Install it, or use the image `base`.") from None
        undo.callback(_stop, process)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), timeout_s)
        if not process.exited.done():
            raise Refusal("ETIMEDOUT", f"git was not done after {timeout_s:g} s. Raise timeout_s.")
        await asyncio.wait(readers, timeout=_GRACE_S)  # a hook's background child can hold the pipes open
    await stream.send(bytes(output))
    return {"exit_code": await process.wait(), "stderr": errors.decode(errors="replace")}
