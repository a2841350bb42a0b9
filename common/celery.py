"""The Celery application. A task only wakes a row, so a lost one costs time until the next sweep, and nothing else."""

import logging

from celery import Celery
from django.db import transaction
from kombu.exceptions import OperationalError

log = logging.getLogger(__name__)

app = Celery("roost")
app.config_from_object("django.conf:settings", namespace="CELERY")


def wake(task: str, *args: object, host: str | None = None) -> None:
    """Send the task once the transaction has committed: to one host's worker, or to any."""

    def send() -> None:
        try:
            queue = f"host.{host}" if host else "celery"
            app.send_task(task, [str(arg) for arg in args], queue=queue, retry=False, ignore_result=True)
        except OperationalError as error:
            log.warning("Could not send %s: %s", task, error)

    transaction.on_commit(send)
