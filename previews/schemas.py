from datetime import datetime
from typing import Annotated
from uuid import UUID

from ninja import Schema
from pydantic import Field

from common.api import Input

Port = Annotated[int, Field(ge=1, le=65535)]


class PreviewIn(Input):
    port: Port
    expires_in_s: int = Field(24 * 3600, ge=1, le=30 * 86400)


class LinkOut(Schema):
    id: UUID
    port: int
    url: str = Field(description="Needs no other credential until it expires")
    private_url: str = Field(description="The same page, for members of the team")
    token: str = Field(description="For the header Roost-Preview-Token, in place of the query in `url`")
    created_by: str
    expires_at: datetime
    created_at: datetime


class PortOut(Schema):
    port: int
    addresses: list[str]
    pid: int | None
    process: str | None
    url: str = Field(description="For members of the team")
