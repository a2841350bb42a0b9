"""The Celery application. A task only wakes a row, so a lost one costs time until the next sweep, and nothing else."""

import logging
from typing import Any

from celery import Celery, Task, signals
from django.db import transaction
from kombu.exceptions import OperationalError

from machines.logs import request_id

log = logging.getLogger(__name__)

app = Celery("roost")
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.setup_logging.connect
def _keep_djangos_logging(**_: Any) -> None:
    """Keep Django's logging. Celery sets up its own unless this signal has a receiver."""


@signals.before_task_publish.connect
def _send_request_id(headers: dict[str, Any], **_: Any) -> None:
    headers["roost_request_id"] = request_id.get()


@signals.task_prerun.connect
def _take_request_id(task: Task, **_: Any) -> None:
    request_id.set(task.request.get("roost_request_id") or "")


def wake(task: str, *args: object, host: str | None = None) -> None:
    """Send the task once the transaction has committed: to one host's worker, or to any."""

    def send() -> None:
        try:
            queue = f"host.{host}" if host else "celery"
            app.send_task(task, [str(arg) for arg in args], queue=queue, retry=False, ignore_result=True)
        except OperationalError as error:
            log.warning("Could not send %s: %s", task, error)

    transaction.on_commit(send)
