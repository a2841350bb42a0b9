"""The log of every Roost process: one JSON object a line, with the id of the request that led to it."""

import logging
import os
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str] = ContextVar("request_id", default="")


class _Formatter(JsonFormatter):
    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        super().add_fields(log_data, record, message_dict)
        for bulky in ("request", "data"):  # Django's and Celery's extras, which may hold a token
            log_data.pop(bulky, None)
        if request_id.get():
            log_data["request_id"] = request_id.get()


def configure(_: object = None) -> None:
    """Send this process's log to stderr as JSON. Django passes its setting LOGGING, which is ignored."""
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
    handler.setFormatter(_Formatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    logging.basicConfig(level=os.environ.get("ROOST_LOG_LEVEL", "WARNING").upper(), handlers=[handler])
    logging.captureWarnings(True)
