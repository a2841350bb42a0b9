"""The phases of a guest's start, logged for whoever wants to know where the time goes."""

import logging

_log = logging.getLogger("roost.phases")


def passed(phase: str) -> None:
    _log.info(phase)
