from roost.settings.base import CELERY_BEAT_SCHEDULE

CELERY_BEAT_SCHEDULE["daytona"] = {
    "task": "gateways.daytona.tasks.run_timers",
    "schedule": 5,
    "options": {"expires": 5},
}
