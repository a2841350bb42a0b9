"""The request for a set-up, and the report of its progress."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from common.api import Input
from networking.schemas import Variable

_REMOTE = re.compile(r"(https?|ssh|git)://[^/\s]+/\S+|\w[\w.-]*@[\w.-]+:\S+", re.IGNORECASE)
_LOGIN = re.compile(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", re.IGNORECASE)


def _remote(url: str) -> str:
    if _LOGIN.match(url):
        raise ValueError("leave the login out of the address, where it would be saved. Put the token in a secret")
    if url and not (_REMOTE.fullmatch(url) and url.isprintable()):
        raise ValueError("write it like https://example.com/team/project.git or git@example.com:team/project.git")
    return url


Remote = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_remote)]
Script = Annotated[
    str, Field(max_length=64_000), AfterValidator(lambda text: text.lstrip("\ufeff").replace("\r\n", "\n").strip())
]


class SetupIn(Input):
    git_url: Remote = Field("", description="Cloned into the home folder")
    branch: Annotated[str, StringConstraints(strip_whitespace=True, max_length=255, pattern=r"^([^-\s]\S*)?$")] = ""
    git_secret: Variable | None = Field(None, description="A secret of the team with the token for `git_url`")
    script: Script = Field("", description="Runs last, in the clone if there is one, under `-e` unless it has a `#!`")
    dotfiles_url: Remote = Field("", description="Cloned to ~/.dotfiles, and installed")

    @model_validator(mode="after")
    def _fitting(self) -> Self:
        if self.branch and not self.git_url:
            raise ValueError("a branch needs the address of its repository")
        if self.git_secret and not self.git_url.lower().startswith("http"):
            raise ValueError("a token needs a repository with an https address")
        return self

    @property
    def is_empty(self) -> bool:
        return not (self.git_url or self.script or self.dotfiles_url)


class SetupOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    state: str = Field(description="`waiting`, `running`, `done` or `failed`")
    error: str
    output: str = Field(description="Both ends of what it has printed, about a second behind")
    git_url: str
    branch: str
    dotfiles_url: str
