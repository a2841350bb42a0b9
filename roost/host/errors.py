"""Why Roost cannot start."""


class HostError(Exception):
    """A reason why Roost cannot start. The message is printed for the operator, so it says what to change."""
