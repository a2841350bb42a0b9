import re
import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower
from django.utils import timezone

from machines.pressure.report import Hold
from machines.runtimes.table import Capabilities
from workspaces.lifecycle.states import ASLEEP, AWAKE, GONE, HOLD_REASONS, PASSING, Memory, State
from workspaces.models.owned import Owned

HARDWARE = ("cpu", "memory_mib", "disk_gib", "max_processes", "disk_io_mibps", "read_only_root", "scratch_mib")
"""Saved memory only fits a workspace that has the same."""
PRESENT = ~Q(state__in=sorted(GONE))
PENDING = Q(state__in=sorted(PASSING)) | Q(state=State.RUNNING, applied_revision__lt=F("revision")) | Q(copying=True)
"""Workspaces for which their host's worker has something to do."""
RETAINED = Q(asleep_since__isnull=False) & (
    Q(delete_after_stop_s__isnull=False) | Q(delete_after_suspend_s__isnull=False)
)
"""Sleeping workspaces whose time may be running out."""
TO_BE_STOPPED = Q(on_idle="stop", state=State.SUSPENDED, only_if_idle=True, asleep_since__isnull=False)
"""Workspaces that the idle timer has suspended, as the first half of stopping them."""


class Workspace(Owned):
    """A persistent Linux machine. Only `workspaces.lifecycle.transitions` changes its state."""

    runtime = models.CharField(max_length=20)
    isolation = models.CharField(max_length=20)
    slot = models.PositiveIntegerField(null=True, help_text="Unique on its host, until it is deleted")
    image = models.CharField(max_length=200)
    image_key = models.CharField(max_length=200)
    image_config = models.JSONField(default=dict)

    cpu = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    disk_gib = models.PositiveIntegerField()
    max_processes = models.PositiveIntegerField(default=1024)
    disk_io_mibps = models.PositiveIntegerField(default=500)
    read_only_root = models.BooleanField(default=False)
    scratch_mib = models.PositiveIntegerField(default=256)

    env = models.JSONField(default=dict, blank=True)
    network = models.JSONField(default=dict, blank=True)
    services = models.JSONField(default=list, blank=True)
    idle_timeout_s = models.PositiveIntegerField(default=900, help_text="0 is never")
    on_idle = models.CharField(max_length=10, default="suspend")
    archive_after_s = models.PositiveIntegerField(null=True, blank=True, help_text="0 is never; null the default")
    expires_at = models.DateTimeField(null=True, blank=True)
    on_expiry = models.CharField(max_length=10, default="stop")
    wake_lifetime_s = models.PositiveIntegerField(null=True, blank=True, help_text="Given by a wake that finds none")
    lifetime_from_wake = models.BooleanField(default=False, help_text="Its lifetime is `wake_lifetime_s`, unasked")
    delete_after_stop_s = models.PositiveIntegerField(null=True, blank=True, help_text="Null is never")
    delete_after_suspend_s = models.PositiveIntegerField(null=True, blank=True, help_text="Null is never")
    asleep_since = models.DateTimeField(null=True, blank=True, help_text="Set only if its team asked for this sleep")
    is_helper = models.BooleanField(default=False, help_text="Roost made it to reach a volume, and it holds no work")
    delete_at = models.DateTimeField(null=True, blank=True, help_text="When a deletion that can be undone happens")
    setting_up = models.BooleanField(default=False, help_text="Its `Setup` has yet to end")

    state = models.CharField(max_length=12, choices=State, default=State.STARTING)
    wanted = models.CharField(max_length=12, choices=State, default=State.RUNNING)
    before_loss = models.CharField(max_length=12, choices=State, blank=True, help_text="Its state until it was lost")
    memory = models.CharField(max_length=10, choices=Memory, blank=True)
    reason = models.TextField(blank=True, help_text="Why it is in this state, where that is not plain")
    memory_lost = models.TextField(blank=True, help_text="Why it last booted from its disks unasked")
    change_error = models.TextField(blank=True, help_text="Why the last revision could not be applied whole")
    hold = models.CharField(max_length=10, blank=True, help_text="How its host keeps it still during a shortage")
    awaits_mib = models.PositiveIntegerField(default=0, help_text="What it held when it was suspended to make room")
    must_restart = models.BooleanField(default=False)
    only_if_idle = models.BooleanField(default=False, help_text="The suspend yields to work that has just begun")
    run = models.PositiveIntegerField(default=0, help_text="Counts moves, so that a late step cannot report")
    revision = models.PositiveIntegerField(default=0, help_text="Counts changes that a running guest must apply")
    applied_revision = models.PositiveIntegerField(default=0)
    moved_at = models.DateTimeField(default=timezone.now)
    deadline = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True, help_text="When it last began to run; empty if it never has")

    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+", db_index=False)
    source = models.ForeignKey("Snapshot", models.PROTECT, null=True, blank=True, related_name="awaiting_workspaces")
    """The snapshot whose disks and memory its next start takes."""
    restores_volumes = models.BooleanField(default=False, help_text="Its volumes go back to `source` too")
    undo_snapshot = models.ForeignKey(
        "Snapshot", models.PROTECT, null=True, blank=True, related_name="+", db_index=False
    )
    """What its last restore replaced, for as long as that is kept."""
    copying = models.BooleanField(default=False, help_text="A snapshot of it is due")

    idempotency_key = models.CharField(max_length=255, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    repeated = models.BooleanField(default=False, help_text="A repeat of the request that made it has been given it")

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at", "-id"], condition=PRESENT, name="workspaces_of_team"),
            models.Index(fields=["host", "state"], condition=~Q(state=State.DELETED), name="workspaces_of_host"),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="workspaces_expiring"),
            models.Index(fields=["delete_at"], condition=Q(delete_at__isnull=False), name="workspaces_discarded"),
            models.Index(fields=["asleep_since"], condition=RETAINED, name="workspaces_retained"),
            models.Index(fields=["host"], condition=TO_BE_STOPPED, name="workspaces_to_be_stopped"),
            models.Index(fields=["deadline"], condition=Q(deadline__isnull=False), name="workspaces_passing"),
            models.Index(fields=["host"], condition=Q(destination__isnull=False), name="workspaces_moving"),
            models.Index(
                fields=["archive_after_s", "moved_at"], condition=Q(state__in=sorted(ASLEEP)), name="workspaces_asleep"
            ),
            GinIndex(fields=["labels"], opclasses=["jsonb_path_ops"], condition=PRESENT, name="workspaces_by_label"),
        ]
        constraints = [
            models.UniqueConstraint("team", Lower("name"), condition=PRESENT, name="one_workspace_per_name"),
            models.UniqueConstraint(fields=["host", "slot"], name="one_workspace_per_slot"),
            models.UniqueConstraint(
                fields=["team", "idempotency_key"],
                condition=PRESENT & ~Q(idempotency_key=""),
                name="one_workspace_per_request",
            ),
        ]

    @property
    def capabilities(self) -> Capabilities:
        return self.host.capabilities(self.runtime)

    @property
    def is_frozen(self) -> bool:
        """Whether it is held in a way that keeps its agent from answering too."""
        return self.hold in (Hold.FROZEN, Hold.MEMORY)

    @property
    def hold_reason(self) -> str:
        return HOLD_REASONS.get(self.hold, "")

    @property
    def hostname(self) -> str:
        return re.sub("[^a-z0-9]+", "-", self.name.lower()).strip("-") or "workspace"

    @property
    def expiry_action(self) -> str:
        """What happens at `expires_at`. Nobody asked for a lifetime that a wake gave, so that one only suspends."""
        return "suspend" if self.lifetime_from_wake else self.on_expiry

    @property
    def retention_field(self) -> str:
        """The name of the timer that applies to its present sleep. In the archive, that is the one it went with."""
        has_memory = self.wanted == State.ARCHIVED and (self.memory or self.state in AWAKE)
        return "delete_after_suspend_s" if has_memory or self.wanted == State.SUSPENDED else "delete_after_stop_s"

    @property
    def retention_s(self) -> int | None:
        return getattr(self, self.retention_field)

    @property
    def retained_until(self) -> datetime | None:
        if self.asleep_since is None or self.retention_s is None:
            return None
        return self.asleep_since + timedelta(seconds=self.retention_s)

    @property
    def interrupted(self) -> bool:
        """Whether it may hold work, and has stopped running without its team asking for that."""
        return bool(self.started_at) and self.wanted != State.RUNNING and not self.asleep_since and not self.is_helper

    @property
    def auto_delete_at(self) -> datetime | None:
        """When a timer will delete it. None while a deletion is scheduled, which overrides the timers."""
        dates = [self.retained_until]
        if self.expires_at and self.expiry_action == "delete":
            dates.append(self.expires_at + timedelta(seconds=settings.UNDO_DELETE_S * self.interrupted))
        return None if self.delete_at else min(filter(None, dates), default=None)

    @property
    def pending(self) -> bool:
        return self.copying or self.unsettled

    @property
    def unsettled(self) -> bool:
        if self.state == State.RUNNING:
            return self.applied_revision < self.revision
        return self.state in PASSING or (self.state == State.ARCHIVED and self.destination_id is not None)


class Event(models.Model):
    """One entry in a workspace's history.

    A team's events are written under its lock, so their ids are in the order of their commits.
    """

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="events")
    team = models.ForeignKey("accounts.Team", models.PROTECT, related_name="+", db_index=False)
    kind = models.CharField(max_length=30, default="state")
    state = models.CharField(max_length=12, choices=State)
    memory = models.CharField(max_length=10, choices=Memory, blank=True)
    message = models.TextField(blank=True)
    actor = models.CharField(max_length=254, blank=True, help_text="Empty when Roost itself acted")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["team", "id"], name="events_of_team")]

    def __str__(self) -> str:
        return f"{self.kind} {self.state}"


class KeepAwake(models.Model):
    """A lease that holds off the idle timer until it expires."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="leases")
    reason = models.CharField(max_length=200, blank=True)
    expires_at = models.DateTimeField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"lease: {self.reason or self.id}"
