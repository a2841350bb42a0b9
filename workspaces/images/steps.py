"""The short list of steps, as the Dockerfile instructions that it stands for."""

import json
import shlex

from machines.images.dockerfile import Instruction
from machines.images.words import quote
from workspaces.images.schemas import Step

_APT = (
    "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends {} && apt-get clean"
)
_PIP = "python3 -m pip install --no-cache-dir {}"


def instructions(base: str, steps: list[Step]) -> list[Instruction]:
    found = [Instruction("FROM", quote(base), "base")]
    for number, step in enumerate(steps, 1):
        keyword, text, flags = _translated(step)
        found.append(Instruction(keyword, text, f"step {number}", {name: it for name, it in flags.items() if it}))
    return found


def _translated(step: Step) -> tuple[str, str, dict[str, str | None]]:
    if packages := step.apt or step.pip:
        return "RUN", (_APT if step.apt else _PIP).format(shlex.join(packages)), {"user": "root"}
    if step.run:
        return "RUN", step.run, {"user": step.user}
    if copy := step.copy_:
        return "COPY", json.dumps([quote(copy.source), quote(copy.target)]), {"chown": copy.owner, "chmod": copy.mode}
    if step.env is not None:  # as in a Dockerfile, a value may name other variables
        pairs = (f"{quote(name)}={'$'.join(map(_quote_part, value.split('$')))}" for name, value in step.env.items())
        return "ENV", " ".join(pairs), {}
    return "WORKDIR" if step.workdir else "USER", quote(step.workdir or step.user or ""), {}


def _quote_part(text: str) -> str:
    return quote(text) if text else ""
