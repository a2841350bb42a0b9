"""A team and a host that exist only in the database, for tests of what requests and sweeps make of rows."""

from dataclasses import asdict
from datetime import timedelta
from types import SimpleNamespace

from django.conf import settings
from django.utils import timezone
from django.utils.module_loading import import_string

from accounts import callers, keys, teams
from accounts.callers import Caller
from billing import defaults
from machines.runtimes.table import RUNTIMES
from workspaces.lifecycle.states import Memory, State
from workspaces.lifecycle.transitions import changing
from workspaces.models import Host, Image, Workspace

_ENDS = {
    State.STARTING: State.RUNNING,
    State.RESUMING: State.RUNNING,
    State.SUSPENDING: State.SUSPENDED,
    State.STOPPING: State.STOPPED,
    State.ARCHIVING: State.ARCHIVED,
    State.DELETING: State.DELETED,
}


class Rows:
    def __init__(self, monkeypatch):
        defaults.install()
        owner = Caller(*teams.create_user_with_team("owner@example.com", None, "Acme"), "owner")
        self.caller = callers.from_token(keys.create(owner, "test", scopes=owner.scopes)[1])
        self.request = SimpleNamespace(auth=self.caller)
        gvisor = {"available": True, "isolation": "gvisor", "detail": ""}
        runtimes = {"gvisor": gvisor | {"capabilities": asdict(RUNTIMES["gvisor"].capabilities)}}
        size = {"cpu": 4, "memory_mib": 16384, "free_bytes": 2**40}
        self.host = Host.objects.create(name=settings.ROOST_HOST_NAME, runtimes=runtimes, **size)
        for name in ("base", "code"):
            Image.objects.create(name=name, key=name)
        self._ahead, now = timedelta(), timezone.now
        monkeypatch.setattr(timezone, "now", lambda: now() + self._ahead)

    def settle(self, workspace):
        """Report the workspace's steps as done, and return it as it then is."""
        while (workspace := Workspace.objects.get(pk=workspace.pk)).state in _ENDS:
            with changing(workspace) as change:
                memory = Memory.SAVED if workspace.state == State.SUSPENDING else workspace.memory
                change.arrive(_ENDS[workspace.state], workspace.reason, memory)
        return workspace

    def skip(self, seconds, *, down=False):
        """Move the clock on. With `down`, the host has given no sign of life meanwhile."""
        self._ahead += timedelta(seconds=seconds)
        Host.objects.filter(lost_at=None).update(last_seen_at=timezone.now())
        if down:
            Host.objects.update(steady_since=timezone.now())

    def state_after(self, seconds, workspace, *, down=False):
        """Move the clock on, run the periodic tasks of the core and the gateways, and return the settled state."""
        self.skip(seconds, down=down)
        for name in ("sweep", "daytona", "e2b"):
            import_string(settings.CELERY_BEAT_SCHEDULE[name]["task"]).run()
        return self.settle(workspace).state
