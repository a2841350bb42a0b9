"""Failures on the host side."""


class MachineError(Exception):
    """A failure on the host side. The message is shown to the workspace's owner, so it names the cause."""


class NoRoomError(MachineError):
    """The store has too little free space for the work, and nothing has been changed."""


class GuestUnreachable(MachineError):
    """No agent answers: the guest is off, frozen or being suspended, or the relay is restarting."""


class Undelivered(GuestUnreachable):
    """The guest never took up the request, so sending it again repeats nothing."""


class GuestError(MachineError):
    """The agent refused an operation. `code` and the message come from the guest, and are untrusted text."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class PlatformFault(Exception):
    """A part of Roost, such as the relay or the egress proxy, is down or stalled. The step is to be taken again.

    It says nothing about the guest. It is no `MachineError`, so it passes the handlers that give a guest or its
    memory up.
    """
