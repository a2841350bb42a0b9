"""Several hosts, and the archive store."""

from roost.settings.base import CELERY_BEAT_SCHEDULE, LAYOUT, env

ROOST_ARCHIVE_URL = env.str("ROOST_ARCHIVE_URL", "") or str(LAYOUT.data_dir / "archive")
ROOST_ARCHIVE_AFTER_S = env.int("ROOST_ARCHIVE_AFTER_S", 0)
ROOST_HOST_LOST_AFTER_S = env.int("ROOST_HOST_LOST_AFTER_S", 30)

CELERY_BEAT_SCHEDULE["hosts"] = {"task": "workspaces.tasks.tend_hosts", "schedule": 2, "options": {"expires": 2}}
