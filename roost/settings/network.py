"""Egress and secrets."""

from roost.settings.base import CELERY_BEAT_SCHEDULE, env

# Former values of ROOST_SECRET_KEY, which can still open what they sealed.
SECRET_KEY_FALLBACKS = env.list("ROOST_OLD_SECRET_KEYS", default=[])
CONNECTION_LOG_DAYS = env.int("ROOST_CONNECTION_LOG_DAYS", 30)

CELERY_BEAT_SCHEDULE["expire_connections"] = {"task": "networking.tasks.expire_connections", "schedule": 3600}
