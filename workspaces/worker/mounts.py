"""Bringing a guest's mounts in line with its attachments."""

from django.conf import settings

from machines.errors import MachineError
from workspaces import access
from workspaces.models import Attachment, Volume, Workspace
from workspaces.worker import transfers, volume_steps
from workspaces.worker.lease import leased
from workspaces.worker.machine import mount_of, runtime_of, spec_of

ATTACHING, ATTACHED, DETACHING = Attachment.State


class Mounts:
    """The attachments as they were when a step began. Those that change meanwhile are left to the next step."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.all = access.attachments_of.all(workspace.id)
        self.before = [each for each in self.all if each.state != ATTACHING]
        self.after = [each for each in self.all if each.state != DETACHING]

    def prepare(self, *, grow: bool) -> None:
        """Make the volumes that are still to be made and, for a guest that is off, grow those that are to grow."""
        for attachment in self.after:
            volume = transfers.await_volume(attachment.volume)
            if volume.state == Volume.State.CREATING or (grow and volume.state == Volume.State.GROWING):
                with leased(volume.id, wait=True):
                    volume_steps.shape(volume)
            if not settings.LAYOUT.volume(str(volume.id)).exists():
                raise MachineError(f"The volume {volume} has no disk. {volume.reason}".strip())

    def apply(self) -> str:
        """Attach, detach and grow the volumes of a running guest. Returns why it refused, with all as it was before."""
        runtime = runtime_of(self.workspace)
        if not runtime.capabilities.live_volumes:
            return ""  # a restart is on its way, if one is needed
        spec = spec_of(self.workspace, self.after)
        if self.before != self.after:
            try:
                self.prepare(grow=False)
                runtime.apply_mounts(spec)
            except MachineError as error:
                runtime.apply_mounts(spec_of(self.workspace, self.before))
                self._settle(dropping=ATTACHING)
                return str(error)
            self.finish()
        for attachment in self.after:
            if (volume := attachment.volume).state == Volume.State.GROWING:
                with leased(volume.id, wait=True), volume_steps.reporting(volume):
                    runtime.grow_mounted(spec, mount_of(attachment), volume.size_gib)
        return ""

    def finish(self) -> None:
        self._settle(dropping=DETACHING)

    def _settle(self, dropping: str) -> None:
        for attachment in self.all:
            row = Attachment.objects.filter(pk=attachment.pk, state=attachment.state)
            if attachment.state == dropping:
                row.delete()
            elif attachment.state != ATTACHED:
                row.update(state=ATTACHED)
