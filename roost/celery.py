"""What `celery --app=roost.celery` loads."""

import os

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "roost.settings")

from common.celery import app

app.autodiscover_tasks()
