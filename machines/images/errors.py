from machines.errors import MachineError


class ImageError(MachineError):
    """A failure that lies with what was asked for, not with the host. `code` is the API's error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
