"""Conventions of the REST API: strict bodies, and lists with a cursor."""

from typing import Annotated, Any, Generic, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from ninja import Schema
from ninja.params.functions import Header
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from common.errors import Invalid

T = TypeVar("T")
M = TypeVar("M", bound=Model)

_MAX_UNKNOWN_FIELDS = 50


def storable(value: T) -> T:
    """Refuse text, at any depth, that neither PostgreSQL nor a command line can hold."""
    if isinstance(value, str):
        if "\0" in value:
            raise ValueError("text cannot contain a NUL character")
        value.encode()  # a lone surrogate raises a ValueError of its own
    elif isinstance(value, dict):
        storable([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            storable(item)
    return value


Text = Annotated[str, AfterValidator(storable)]
"""For path and query parameters; bodies get the same check from `Input`."""

IdempotencyKey = Annotated[Text | None, Header(alias="Idempotency-Key", max_length=255)]
CreateKey = Annotated[str, Header(alias="Idempotency-Key", max_length=250, pattern="^[ -~]*$")]
"""The idempotency key of a request that makes or restores something."""


class Input(BaseModel):
    """A request body. A misspelt field is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _storable(cls, data: Any) -> Any:
        return storable(data)

    @model_validator(mode="before")
    @classmethod
    def _not_mostly_unknown(cls, data: Any) -> Any:
        """Refuse many unknown fields with one error, since an error for each costs far more than sending it."""
        forbids = cls.model_config["extra"] == "forbid"
        if forbids and isinstance(data, dict) and len(data) > len(cls.model_fields) + _MAX_UNKNOWN_FIELDS:
            raise ValueError(f"it has {len(data)} fields, and only {len(cls.model_fields)} are known here")
        return data


class Paging(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, max_length=500, description="The `next_cursor` of the previous page")


class Page(Schema, Generic[T]):
    items: list[T]
    next_cursor: str | None = None


def page(rows: QuerySet[M], paging: Paging, *, by: str = "created_at", oldest_first: bool = False) -> dict[str, Any]:
    """One page of `rows`, newest first. The cursor is a position, so rows that come and go shift nothing."""
    salt = f"cursor:{rows.model.__name__}"
    rows, beyond = (rows.order_by(by, "pk"), "gt") if oldest_first else (rows.order_by(f"-{by}", "-pk"), "lt")
    if paging.cursor:
        try:
            position, key = signing.loads(paging.cursor, salt=salt)
        except signing.BadSignature:
            raise Invalid("cursor: pass the next_cursor of the previous page, unchanged.") from None
        rows = rows.filter(Q(**{f"{by}__{beyond}": position}) | Q(**{by: position, f"pk__{beyond}": key}))
    items = list(rows[: paging.limit + 1])
    if len(items) <= paging.limit:
        return {"items": items, "next_cursor": None}
    last = items[-2]
    return {"items": items[:-1], "next_cursor": signing.dumps([str(getattr(last, by)), str(last.pk)], salt=salt)}
