"""A guest's side of its network. Nothing here enforces anything: the host does that."""

PROXY = ("127.0.0.1", 61080)
"""Where the agent of a guest with no interface offers an HTTP proxy."""
