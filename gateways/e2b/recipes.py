"""A template's steps as those of an image."""

import shlex
from typing import Literal

from pydantic import Field

from accounts.callers import Caller
from common.errors import Invalid
from gateways.conventions import Body, Json
from gateways.e2b import templates
from gateways.e2b.models import TemplateBuild
from gateways.e2b.wire import Unsupported
from machines.images.references import Reference
from workspaces.images import uploads
from workspaces.images.schemas import ImageIn

_ADD_USER = """\
grep -q '^user:' /etc/passwd || useradd --create-home --shell /bin/bash user || adduser -D user
mkdir -p /home/user /etc/sudoers.d && chown user /home/user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user && chmod 440 /etc/sudoers.d/user"""


class Step(Body):
    type: Literal["COPY", "ENV", "RUN", "WORKDIR", "USER"]
    args: list[str] = Field(min_length=1)
    files_hash: str | None = None
    force: bool | None = None


class Login(Body):
    type: str
    username: str = ""
    password: str = Field("", repr=False)


class Recipe(Body):
    from_image: str | None = None
    from_template: str | None = None
    from_image_registry: Login | None = None
    force: bool | None = None
    steps: list[Step] = Field([], max_length=190)
    start_cmd: str | None = Field(None, max_length=65536)
    ready_cmd: str | None = Field(None, max_length=65536)


def upload_name(files_hash: str) -> str:
    return f"e2b:{files_hash[:150]}"


def translate(caller: Caller, build: TemplateBuild, recipe: Recipe) -> ImageIn:
    base, steps, context, user = _base(caller, recipe), [], [], "user"
    if not recipe.from_template and base == recipe.from_image:
        steps = [{"run": _ADD_USER, "user": "root"}, {"user": user}, {"workdir": "/home/user"}]
    for step in recipe.steps:
        steps.append(_step(step, user))
        if step.type == "USER":
            user = step.args[0]
        elif step.type == "COPY":
            upload = uploads.of(caller).filter(name=upload_name(step.files_hash or "")).order_by("created_at").last()
            if upload is None:
                raise Invalid(f"The files of the step that copies {step.args[0]} have not been uploaded.")
            context.append(upload.id)
    fields: Json = {"name": build.image, "base": base, "steps": steps, "context": list(dict.fromkeys(context))}
    fields |= {
        "no_cache": recipe.force or any(step.force for step in recipe.steps),
        "credentials": _logins(base, recipe),
    }
    return ImageIn.model_validate(fields | {"cpu": build.cpu, "memory_mib": max(build.memory_mib, 1024)})


def _base(caller: Caller, recipe: Recipe) -> str:
    if not recipe.from_template:
        return templates.built_in(recipe.from_image or "e2bdev/base")
    if image := templates.resolve(caller, recipe.from_template).source.get("image"):
        return image
    raise Unsupported("building a template from a snapshot")


def _logins(base: str, recipe: Recipe) -> list[Json]:
    if not (login := recipe.from_image_registry):
        return []
    if login.type != "registry":
        raise Unsupported(f"{login.type} credentials. Give the registry's user name and password")
    try:
        return [{"registry": Reference.parse(base).registry, "username": login.username, "password": login.password}]
    except ValueError as error:
        raise Invalid(f"fromImage: {error}") from None


def _step(step: Step, user: str) -> Json:
    first, second, owner, mode, *_ = [*step.args, "", "", ""]
    match step.type:
        case "RUN":
            shell = '"$(command -v bash || command -v sh)"'
            return {"run": f"exec {shell} -l -c {shlex.quote(first)}", "user": second or None}
        case "COPY":
            return {"copy": {"source": first, "target": second, "owner": owner or user, "mode": mode or None}}
        case "ENV":
            return {"env": dict(zip(step.args[::2], step.args[1::2], strict=False))}
    return {step.type.lower(): first}
