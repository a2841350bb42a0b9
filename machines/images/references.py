"""Names of images in registries, read as Docker reads them."""

import re
from dataclasses import dataclass
from typing import Self

DEFAULT_REGISTRY = "docker.io"

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REGISTRY = re.compile(r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?")
_REST = re.compile(rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?", re.ASCII)


@dataclass(frozen=True)
class Reference:
    registry: str
    path: str
    version: str
    """`:tag` or `@digest`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an image's name. Raises ValueError with advice on how to write it."""
        rest = text.strip().removeprefix("docker://")
        first, slash, after = rest.partition("/")
        registry = DEFAULT_REGISTRY
        if slash and (first == "localhost" or "." in first or ":" in first):
            registry, rest = registry_name(first), after
        if not (found := _REST.fullmatch(rest)):
            forms = "Write it like debian:12, registry.example.com/team/app:1.0 or app@sha256:..., in lower case."
            raise ValueError(f"{text[:100]!r} is not the name of an image in a registry. {forms}")
        path, tag, digest = found.groups()
        if registry == DEFAULT_REGISTRY and "/" not in path:
            path = f"library/{path}"
        return cls(registry, path, f"@{digest}" if digest else f":{tag or 'latest'}")

    def __str__(self) -> str:
        return self.repository + self.version

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    @property
    def on_loopback(self) -> bool:
        return bool(re.fullmatch(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", self.registry))


def registry_name(text: str) -> str:
    """A host with its port, in the one form in which registries are compared."""
    name = re.sub("^https?://", "", text.strip().lower()).partition("/")[0]
    if not _REGISTRY.fullmatch(name):
        raise ValueError(f"{text[:100]!r} is not a registry. Write it like registry.example.com:5000.")
    return DEFAULT_REGISTRY if name in (f"index.{DEFAULT_REGISTRY}", f"registry-1.{DEFAULT_REGISTRY}") else name
