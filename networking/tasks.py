"""What beat runs."""

from common.celery import app
from networking import connections


@app.task
def expire_connections() -> None:
    connections.expire()
