"""Why Roost cannot start."""


class HostError(Exception):
    """The message is printed for the operator, so it says what to change."""
