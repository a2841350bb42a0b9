import os
from unittest import mock


def pointed_at(stack, prefix, api_key):
    """The environment with an SDK's variables as client.env has them, and none of the developer's own or a proxy's."""
    kept = {n: value for n, value in os.environ.items() if not (n.startswith(prefix) or n.lower().endswith("_proxy"))}
    ours = {name: value for name, value in stack.client_env.items() if name.startswith(prefix)}
    return mock.patch.dict(os.environ, kept | ours | {f"{prefix}API_KEY": api_key}, clear=True)
