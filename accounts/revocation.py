"""Ends streams and sockets when the credential that opened them ends."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from django.contrib.sessions.models import Session
from django.db import DatabaseError
from django.utils import timezone

from accounts.callers import Caller, why_key_ended, why_user_left
from accounts.models import ApiKey, Membership
from common.db import db
from common.errors import Unauthenticated

log = logging.getLogger(__name__)

CHECK_EVERY_S = 1.5


@dataclass(eq=False)
class _Watch:
    caller: Caller
    deadline: asyncio.Timeout
    reason: str | None = None


class _Watcher:
    """Checks all of an event loop's credentials together, in three queries however many there are.

    Polling, unlike a notification, also catches expiry and changes made in the admin panel or in SQL.
    """

    def __init__(self) -> None:
        self.watches: set[_Watch] = set()
        self._task = asyncio.create_task(self._run(), context=contextvars.Context())  # on no team's account

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            if self.watches:
                try:
                    await self._check(list(self.watches))
                except DatabaseError as error:
                    log.warning("Could not check the credentials of open streams: %s", error)

    async def _check(self, watches: list[_Watch]) -> None:
        reasons = await db(why_ended, [watch.caller for watch in watches])
        for watch, reason in zip(watches, reasons, strict=True):
            if reason and watch in self.watches:
                self.watches.remove(watch)
                watch.reason = reason
                watch.deadline.reschedule(0)


_watchers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Watcher] = WeakKeyDictionary()


@contextlib.asynccontextmanager
async def watching(caller: Caller) -> AsyncIterator[None]:
    """Cancel the block and raise Unauthenticated, with the reason, soon after the caller loses any right."""
    loop = asyncio.get_running_loop()
    if loop not in _watchers:
        _watchers[loop] = _Watcher()
    watches = _watchers[loop].watches
    watch = _Watch(caller, asyncio.timeout(None))
    try:
        async with watch.deadline:
            watches.add(watch)
            yield
    except TimeoutError:
        if watch.reason is None:
            raise
        raise Unauthenticated(watch.reason) from None
    finally:
        watches.discard(watch)


def why_ended(callers: list[Caller]) -> list[str | None]:
    """For each caller, why their credential no longer grants what it did, or None if it still does."""
    members = Membership.objects.filter(user__in={caller.user.pk for caller in callers}).select_related("user")
    memberships = {(row.user_id, row.team_id): row for row in members}
    keys = ApiKey.objects.in_bulk({caller.key.pk for caller in callers if caller.key})
    sessions = Session.objects.filter(expire_date__gt=timezone.now()).in_bulk(
        {caller.session_key for caller in callers if caller.session_key}
    )

    def reason_of(caller: Caller) -> str | None:
        membership = memberships.get((caller.user.pk, caller.team.pk))
        if membership is None:
            return why_user_left(caller.user, None)
        user, role = membership.user, membership.role
        key = keys.get(caller.key.pk) if caller.key else None
        if caller.key and (reason := why_key_ended(key) if key else "This API key was deleted."):
            return reason
        if caller.session_key and (caller.session_key not in sessions or user.password != caller.user.password):
            return "You were signed out."
        if not Caller(user, caller.team, role, key).scopes >= caller.scopes:
            return "Your permissions have changed."
        return why_user_left(user, role)

    return [reason_of(caller) for caller in callers]
