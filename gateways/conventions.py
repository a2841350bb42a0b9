"""What the gateways have in common: lenient bodies, and every failure as a refusal that can be shown."""

import logging
from typing import Any

import pydantic
from django.db import OperationalError
from ninja import errors
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from common.api import Input
from common.errors import Invalid, RoostError, Unavailable

log = logging.getLogger(__name__)

Json = dict[str, Any]

FAILURES = (Exception, errors.HttpError, errors.ValidationError)
"""A Ninja API needs a handler for each, or it answers in its own format."""


class Body(Input):
    """A request body in camel case. Unknown fields are ignored, since a newer SDK may send them."""

    model_config = ConfigDict(extra="ignore", alias_generator=to_camel, populate_by_name=True)


class InternalError(RoostError):
    status, code = 500, "internal_error"


def as_roost_error(error: Exception) -> RoostError:
    match error:
        case RoostError():
            return error
        case pydantic.ValidationError():
            return _invalid(error.errors())
        case errors.ValidationError():
            return _invalid(error.errors)
        case errors.HttpError():
            return Invalid(f"{error}. Send one JSON object.")
        case OperationalError():
            return Unavailable("Roost's database does not answer. Try again.", retry_after_s=1)
    log.error("A request through a gateway failed", exc_info=error)
    return InternalError("Roost itself failed. The operator's log has the cause.")


def _invalid(problems: list[Any]) -> Invalid:
    return Invalid("; ".join(f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in problems[:10]))
