"""Running a command or a cell at most once, however often it is sent.

The agent knows the ids of the work that it has started, but forgets them when it boots or is restored. So each request
also says in which of the workspace's runs it was first sent, and the agent refuses unknown work from before its time.
With an idempotency key that run is stored before anything is sent. Without one it is only held here, and costs nothing.
"""

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Literal

from django.db import IntegrityError
from django.utils import timezone

from common.db import db
from common.errors import Conflict
from guest.wire import Message
from machines.errors import Undelivered
from machines.relay.client import Stream
from workspaces.agent.guests import Guest, Interrupted
from workspaces.models import UsedKey

KEPT = timedelta(hours=24)


def id_for(key: str | None) -> str:
    """Return the id of the work with this key, or a random one if there is no key."""
    return digest(key) if key else secrets.token_hex(12)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def sweep() -> None:
    UsedKey.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


class Once:
    """One command or cell, through all the attempts to send it."""

    def __init__(self, guest: Guest, kind: Literal["command", "cell"], key: str | None) -> None:
        self.id = id_for(key)
        self._guest, self._work_id = guest, f"{kind}:{self.id}" if key else ""
        self._first_run: int | None = None
        self._may_have_run = False

    @asynccontextmanager
    async def open(self, op: str, args: Message) -> AsyncIterator[Stream]:
        """Make one attempt. After `Interrupted`, reconnect the guest and make another."""
        if not self._may_have_run and self._first_run != self._guest.workspace.run:
            if self._work_id:
                await db(self._store_run)
            else:
                self._first_run = self._guest.workspace.run
        is_first, self._may_have_run = not self._may_have_run, True
        try:
            async with self._guest.open(op, args | {"id": self.id, "first_sent_in_run": self._first_run}) as stream:
                yield stream
        except Interrupted as error:
            self._may_have_run = not (is_first and isinstance(error.__cause__, Undelivered))
            raise
        except Conflict as error:
            if not (is_first and error.code == "result_lost"):
                raise
            self._may_have_run = False  # the guest booted after its row was read, and has run nothing
            raise Interrupted("The workspace has just booted.", retry_after_s=1) from None

    def _store_run(self) -> None:
        """Record the present run as the first, unless another request with this key may have been sent in its own."""
        workspace = self._guest.workspace
        rows = UsedKey.objects.filter(workspace=workspace, work_id=self._work_id)
        if self._first_run is None:
            try:
                UsedKey.objects.create(workspace=workspace, work_id=self._work_id, run=workspace.run)
                is_only = True
            except IntegrityError:
                rows.update(repeated=True)
                is_only = False
        else:
            is_only = bool(rows.filter(repeated=False).update(run=workspace.run))
        self._may_have_run = not is_only
        self._first_run = workspace.run if is_only else rows.values_list("run", flat=True).first() or 0
