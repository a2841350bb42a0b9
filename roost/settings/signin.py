"""Sign-in, sessions and email."""

from roost.settings.base import ROOST_URL, env

AUTH_USER_MODEL = "accounts.User"
ROOST_ADMIN_EMAIL = env.str("ROOST_ADMIN_EMAIL", "admin@localhost")
CSRF_TRUSTED_ORIGINS = [ROOST_URL]
