from roost.settings.base import CELERY_BEAT_SCHEDULE

CELERY_BEAT_SCHEDULE["e2b"] = {"task": "gateways.e2b.tasks.clear_up", "schedule": 15, "options": {"expires": 15}}
