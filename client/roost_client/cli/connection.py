"""The SDK as the commands use it, and its errors as they show them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import click

from roost_client import AsyncRoost, AsyncWorkspace, Roost, RoostError, ServerError
from roost_client.cli.output import plain

T = TypeVar("T")

# A person is waiting, and would rather hear of a wrong address or a full host.
_PATIENCE: dict[str, Any] = {"retries": 3, "max_retry_wait_s": 10}
_COMPLETION_TIMEOUT_S = 3


class Refused(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(plain(message))

    def show(self, file: Any = None) -> None:
        click.echo(f"roost: {self.message}", err=True)


@contextmanager
def refusals() -> Iterator[None]:
    """Turn the SDK's errors, and those of local files, into `Refused`."""
    try:
        yield
    except RoostError as error:
        raise Refused(str(error) if isinstance(error, ServerError) else error.message) from None
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            raise  # click ends quietly
        raise Refused(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None


def connect(url: str | None = None, api_key: str | None = None) -> Roost:
    """Return a client, by default for the Roost of the environment or the saved login."""
    return Roost(url, api_key, **_PATIENCE)


def run_async(workspace: str, job: Callable[[AsyncWorkspace], Awaitable[T]]) -> T:
    """Run a job that does several things at once in a workspace."""

    async def run() -> T:
        async with AsyncRoost(**_PATIENCE) as roost:
            return await job(roost.workspaces.ref(workspace))

    return asyncio.run(run())


def names_in(collection: str, suffix: str = "") -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Make a function for shell completion, which must stay quick and silent."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        with suppress(RoostError):
            page = Roost(retries=0, timeout_s=_COMPLETION_TIMEOUT_S).request("GET", collection, params={"limit": 1000})
            return [item["name"] + suffix for item in page["items"] if item["name"].startswith(typed)]
        return []

    return complete
