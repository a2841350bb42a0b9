"""Looks at the free space and memory many times a second, and at the guests only while either is short."""

import logging
import math
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from machines import cgroups, linux, store
from machines.cgroups import MIB, Cgroup
from machines.layout import Layout
from machines.pressure import report
from machines.pressure.guests import Guest
from machines.pressure.report import Disk, Report
from machines.pressure.reserve import Reserve
from machines.sweeps import guarded

log = logging.getLogger(__name__)

# The room in the store counts the reserve, and not what guests have written that is still in the host's cache.
DISK_FULL_BYTES, DISK_LOW_BYTES, DISK_ENOUGH_BYTES = 256 * MIB, 1024 * MIB, 1536 * MIB
MEMORY_FLOOR_BYTES, MEMORY_LOW_BYTES, MEMORY_ENOUGH_BYTES = 128 * MIB, 512 * MIB, 768 * MIB

_NO_LONGER_FULL_BYTES = 384 * MIB
_EVERY_S = 0.025
_AMPLE_BYTES, _AMPLE_FOR_S = 2048 * MIB, 0.25
"""With this much of both, only the free space is read for this long: another program can take that at once."""
_GUESTS_EVERY_S, _GUESTS_EVERY_BYTES = 1, 8 * MIB
"""The guests are looked at when this much time has passed, or this much space or memory has gone."""
_TRIM_EVERY_S = 2
_CALM_S = 60


class Threshold:
    """Tells when a shortage begins and ends.

    It ends at a higher mark, so that it does not flicker. A small host may never reach that mark, so it also ends
    after a while above the lower one.
    """

    def __init__(self, low_bytes: int, enough_bytes: int) -> None:
        self._low_bytes, self._enough_bytes = low_bytes, enough_bytes
        self._low_at = time.monotonic()

    def is_short(self, free_bytes: int, was_short: bool) -> bool:
        if free_bytes < self._low_bytes:
            self._low_at = time.monotonic()
            return True
        return was_short and free_bytes < self._enough_bytes and time.monotonic() - self._low_at < _CALM_S


class Watcher:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._reserves = [Reserve(folder) for folder in store.file_systems(layout)]
        self._report = report.read(layout)
        self._disk, self._short_of_memory = Disk(self._report.disk), self._report.short_of_memory
        self._full = Threshold(DISK_FULL_BYTES, _NO_LONGER_FULL_BYTES)
        self._low = Threshold(DISK_LOW_BYTES, DISK_ENOUGH_BYTES)
        self._memory = Threshold(MEMORY_LOW_BYTES, MEMORY_ENOUGH_BYTES)
        self._guests: dict[str, Guest] = {}
        self._written_bytes: dict[str, int] = {}
        """By machine, for the whole shortage, so that stopping and starting gets it no new share."""
        self._unwritten_bytes, self._ample_until = 0, 0.0
        self._looked_at, self._disk_mark, self._memory_mark = -math.inf, 0, 0
        for machine_id in cgroups.machine_ids(layout):
            with suppress(OSError):  # it has just ended
                guest = self._guests[machine_id] = Guest(layout, machine_id)
                guest.take_over(self._report.holds.get(machine_id), may_be_paused=machine_id in self._report.paused)

    def run(self) -> NoReturn:
        threading.Thread(target=self._trim, name="trim", daemon=True).start()
        while True:
            with guarded("look at", "the host's free space and memory"):
                self.look()
            time.sleep(_EVERY_S)

    def look(self) -> None:
        room_bytes = min(reserve.balance(self._unwritten_bytes) for reserve in self._reserves)
        if room_bytes > _AMPLE_BYTES and time.monotonic() < self._ample_until:
            return
        memory = linux.memory_info()
        available_bytes = cgroups.available_bytes(self._layout, memory["MemAvailable"])
        # The host's unwritten pages include all those of guests, and take one read to count.
        least_room_bytes = room_bytes + self._unwritten_bytes - memory["Dirty"] - memory["Writeback"]
        if min(least_room_bytes, available_bytes) > _AMPLE_BYTES:
            self._ample_until = time.monotonic() + _AMPLE_FOR_S
        changed = self._set_levels(room_bytes, available_bytes)
        if not (changed or self._guests or least_room_bytes < DISK_LOW_BYTES or self._is_short):
            return
        gone_bytes = max(self._disk_mark - least_room_bytes, self._memory_mark - available_bytes)
        if changed or gone_bytes > _GUESTS_EVERY_BYTES or time.monotonic() - self._looked_at > _GUESTS_EVERY_S:
            self._looked_at, self._disk_mark, self._memory_mark = time.monotonic(), least_room_bytes, available_bytes
            self._look_at_guests(room_bytes, available_bytes)
            if least_room_bytes >= DISK_LOW_BYTES and self._report == Report():
                self._guests, self._unwritten_bytes = {}, 0
        self._disk_mark = max(self._disk_mark, least_room_bytes)
        self._memory_mark = max(self._memory_mark, available_bytes)

    @property
    def _is_short(self) -> bool:
        return self._disk != Disk.OK or self._short_of_memory

    def _set_levels(self, room_bytes: int, available_bytes: int) -> bool:
        """Decide whether anything is short, and return whether that has changed."""
        before = self._disk, self._short_of_memory
        is_full = self._full.is_short(room_bytes, self._disk == Disk.FULL)
        is_low = self._low.is_short(room_bytes, self._disk != Disk.OK)
        self._disk = Disk.FULL if is_full else Disk.LOW if is_low else Disk.OK
        self._short_of_memory = self._memory.is_short(available_bytes, self._short_of_memory)
        return before != (self._disk, self._short_of_memory)

    def _look_at_guests(self, room_bytes: int, available_bytes: int) -> None:
        spare_memory_bytes = available_bytes - MEMORY_FLOOR_BYTES if self._short_of_memory else None
        if self._disk == Disk.OK:
            self._written_bytes.clear()
        machine_ids = cgroups.machine_ids(self._layout)
        self._guests = {each: guest for each, guest in self._guests.items() if each in machine_ids}
        for machine_id in machine_ids:
            with guarded("watch the guest", machine_id), suppress(FileNotFoundError, ProcessLookupError):  # it ended
                guest = self._guest(machine_id)
                if not guest.cgroup.is_exempt():
                    guest.measure()
                    guest.judge(self._disk, room_bytes - DISK_FULL_BYTES, spare_memory_bytes)
                    self._written_bytes[machine_id] = guest.written_bytes
        self._unwritten_bytes = sum(guest.unwritten_bytes for guest in self._guests.values())
        with guarded("write", "the report"):
            self._publish()
        for guest in self._guests.values():
            guest.tell()

    def _guest(self, machine_id: str) -> Guest:
        known = self._guests.get(machine_id)
        if known and known.identity == Cgroup(self._layout, machine_id).identity():  # a new group may be elsewhere
            return known
        guest = self._guests[machine_id] = Guest(self._layout, machine_id, self._written_bytes.get(machine_id, 0))
        guest.take_over(None, may_be_paused=bool(known and known.may_be_paused))  # saved memory keeps a pause
        return guest

    def _publish(self) -> None:
        holds: dict[str, str] = {each: guest.hold for each, guest in self._guests.items() if guest.hold}
        paused = sorted(each for each, guest in self._guests.items() if guest.may_be_paused)
        found = Report(self._disk, self._short_of_memory, holds, paused)
        if found == self._report:
            return
        report.write(self._layout, found)
        if replace(found, paused=self._report.paused) != self._report:
            memory = "short" if self._short_of_memory else "ok"
            log.warning("Disk: %s. Memory: %s. Held: %s", self._disk, memory, ", ".join(holds) or "none")
        self._report = found

    def _trim(self) -> NoReturn:
        """While space is short, have the store's image give up deleted blocks now, and not at its next commit."""
        while True:
            time.sleep(_TRIM_EVERY_S)
            if self._disk != Disk.OK:
                with suppress(OSError):
                    linux.syncfs(self._layout.store)
