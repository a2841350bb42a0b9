from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from django.conf import settings

from common.errors import RateLimited
from terminals.ssh import keys, server


async def test_more_keys_give_a_team_no_more_sessions(monkeypatch):
    def session(team, key):
        connection = server.Connection()
        connection._fingerprint, connection._workspace = key, team
        return connection._admitted()

    def admit(key, team):
        return SimpleNamespace(team=SimpleNamespace(id=team)), SimpleNamespace(id=team)

    monkeypatch.setattr(keys, "admit", admit)
    monkeypatch.setattr(server.revocation, "CHECK_EVERY_S", 3600)
    async with AsyncExitStack() as held:
        for number in range(settings.ROOST_TEAM_CONNECTIONS):
            await held.enter_async_context(session("noisy", f"key{number}"))
        with pytest.raises(RateLimited, match="A team has at most"):
            await held.enter_async_context(session("noisy", "another"))
        await held.enter_async_context(session("quiet", "own"))
