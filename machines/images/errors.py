from machines.errors import MachineError


class ImageError(MachineError):
    """The fault lies with what was asked for, not with the host. `code` is the API's."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
