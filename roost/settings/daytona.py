from roost.settings.base import CELERY_BEAT_SCHEDULE

CELERY_BEAT_SCHEDULE["daytona"] = {
    "task": "gateways.daytona.tasks.clear_up",
    "schedule": 60,
    "options": {"expires": 60},
}
