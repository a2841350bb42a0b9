"""Previews."""

from roost.settings.base import CELERY_BEAT_SCHEDULE, env

ROOST_PREVIEW_URL = env.str("ROOST_PREVIEW_URL", "http://*.localhost:8000")

CELERY_BEAT_SCHEDULE["forget_preview_passes"] = {"task": "previews.tasks.forget_expired", "schedule": 3600}
