"""The SSH gateway."""

from urllib.parse import urlsplit

from roost.settings.base import INSTALLED_APPS, ROOST_URL, env

INSTALLED_APPS.append("terminals.ssh")

ROOST_SSH_PORT = env.int("ROOST_SSH_PORT", 0)  # from `roost up`; 0 is off
ROOST_SSH_HOST = env.str("ROOST_SSH_HOST", urlsplit(ROOST_URL).hostname)
