"""Running git once, and telling its failures apart."""

import re
from urllib.parse import unquote, urlsplit

from common.errors import Conflict, Invalid, NotFound, RoostError, TooLarge
from workspaces.agent import calls
from workspaces.agent.git.schemas import CredentialIn, RepositoryIn
from workspaces.agent.guests import Guest
from workspaces.agent.replies import Reply, checked, malformed_reply, only_bytes

MAX_OUTPUT_BYTES = 16 * 2**20

_FAILURES: list[tuple[str, type[RoostError], str]] = [
    (r"not a git repository", NotFound, "not_a_repository"),
    (r"Authentication failed|could not read (Username|Password)|returned error: 40[13]", Conflict, "git_auth_failed"),
    (r"^CONFLICT|would be overwritten|Not possible to fast-forward|unmerged files", Conflict, "git_conflict"),
    (r"\[(remote )?rejected\]", Conflict, "git_rejected"),
    (r"nothing (added )?to commit|no changes added to commit", Conflict, "nothing_to_commit"),
]


class _Ended(Reply):
    exit_code: int
    stderr: str


async def run(
    guest: Guest,
    where: RepositoryIn,
    *arguments: str | None,
    in_repository: bool = True,
    check: bool = True,
    env: dict[str, str] | None = None,
    credential: dict[str, str] | None = None,
) -> bytes:
    """Run git and return its stdout.

    Arguments that are None are left out. Without `check`, a failure gives no bytes.
    """
    request = {
        "arguments": [argument for argument in arguments if argument is not None],
        "cwd": where.path if in_repository else None,
        "user": where.user,
        "timeout_s": where.timeout_s,
        "max_bytes": MAX_OUTPUT_BYTES + 1,
        "env": env,
        "credential": credential,
    }
    output = bytearray()
    async with calls.open_once(guest, "git.run", request) as stream:
        async for chunk in only_bytes(stream):
            output += chunk
            if len(output) > MAX_OUTPUT_BYTES:
                raise TooLarge(f"Git's answer is over {MAX_OUTPUT_BYTES >> 20} MiB. Ask for less, or run it by exec.")
        ended = checked(_Ended, await stream.result())
    if ended.exit_code == 0:
        return bytes(output)
    if not check:
        return b""
    said = f"{ended.stderr[-8000:]}\n{output[-2000:].decode(errors='replace')}".strip()
    found = ((kind, code) for pattern, kind, code in _FAILURES if re.search(pattern, said, re.MULTILINE | re.I))
    kind, code = next(found, (Conflict, "git_failed"))
    raise kind(said or f"Git ended with status {ended.exit_code}.", code=code)


async def text(guest: Guest, where: RepositoryIn, *arguments: str | None, check: bool = True) -> str:
    return (await run(guest, where, *arguments, check=check)).decode(errors="replace").removesuffix("\n")


def fields(record: str, separator: str, count: int) -> list[str]:
    if len(parts := record.split(separator, count - 1)) != count:
        raise malformed_reply()
    return parts


def split_credential(url: str, wanted: CredentialIn) -> tuple[str, dict[str, str] | None]:
    """Split a URL into one without a password, which git would save, and a credential for that one origin."""
    if not url.lower().startswith(("http://", "https://")):
        if wanted.password:
            raise Invalid("password: only an http or https remote takes one. For SSH, put a key in the workspace.")
        return url, None
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise Invalid(f"url: {error}.") from None
    host = parts.netloc.rpartition("@")[2]
    username, password = unquote(parts.username or ""), wanted.password or unquote(parts.password or "")
    if not username and not password:
        return url, None
    if not username or "username" in wanted.model_fields_set:
        username = wanted.username
    if not (username + password).isprintable():
        raise Invalid("url: its user name and password cannot hold control characters.")
    credential = {"origin": f"{parts.scheme}://{host}", "username": username, "password": password}
    return parts._replace(netloc=host).geturl(), credential
