"""Carries out a Dockerfile's instructions.

A step that changes files leaves a disk with a random key. A link named by the disk before it and by all that the step
depends on leads to that key, so a step that is run anew makes all later ones run anew too.
"""

import hashlib
import io
import json
import os
import posixpath
import re
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from machines.artifacts import cache
from machines.images import dockerfile, importing, words
from machines.images.build_guest import BuildGuest
from machines.images.dockerfile import Instruction
from machines.images.errors import ImageError
from machines.images.records import Config, Record
from machines.images.references import Reference
from machines.layout import Layout

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CONTEXT = "/context"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
_PLATFORM = {"PLATFORM": f"linux/{_ARCHITECTURE}", "OS": "linux", "ARCH": _ARCHITECTURE, "VARIANT": ""}
_RUN_SCRIPT = 'printf %s "$1" >/dev/shm/script && chmod +x /dev/shm/script && exec /dev/shm/script'


def index_folder(layout: Layout) -> Path:
    return layout.store / "steps"


@dataclass
class BuildStage:
    disk: Record
    config: Config
    args: dict[str, str] = field(default_factory=dict)
    shell: tuple[str, ...] = ("/bin/sh", "-c")

    @property
    def variables(self) -> dict[str, str]:
        return self.args | self.config.env


@dataclass
class Builder:
    guest: BuildGuest
    find_image: Callable[[str], Record | None]
    """Roost's own image of that name."""
    context: list[Path]
    """Tar archives."""
    args: dict[str, str]
    no_cache: bool = False

    def __post_init__(self) -> None:
        self._job = self.guest.job
        self._globals = {side + name: value for side in ("BUILD", "TARGET") for name, value in _PLATFORM.items()}
        self._recipes: list[list[Instruction]] = []
        self._stages: dict[int, BuildStage] = {}
        self._bases: dict[str, Record] = {}
        self._context_disk: Record | None = None
        self._numbers: dict[str, str] = {}

    def build(self, instructions: list[Instruction], target: str | None = None) -> Record:
        for number, instruction in enumerate(instructions, 1):
            self._numbers[instruction.place] = f"{number}/{len(instructions)}"
            if instruction.keyword == "FROM":
                self._recipes.append([])
            if self._recipes:
                self._recipes[-1].append(instruction)
            else:
                with _blamed_on(instruction):
                    self._declare(instruction, self._globals, self._globals)
        last = self._index_of(target, len(self._recipes)) if target else len(self._recipes) - 1
        if last is None:
            raise ImageError("bad_dockerfile", f"target: the Dockerfile has no stage named {target}.")
        stage = self._stage(last)
        config = stage.config.model_copy(update={"run_folders": stage.disk.config.run_folders})
        return Record(key=self._exported(stage.disk), config=config)

    def _exported(self, disk: Record) -> str:
        """Return the key of an image with this disk's files.

        A step's disk is large, and may have been a microVM's, which the host must not mount. So the files go onto a new
        disk.
        """
        if any(disk.key == base.key for base in self._bases.values()):
            return disk.key
        key = f"built-{disk.key}"
        if not self._job.pin(key):
            self._job.announce("Collecting the image's files")
            with self._job.file("files.tar") as files:
                self.guest.enter(disk)
                self.guest.pack(files, "export")
                self.guest.close()
                importing.from_file(self._job, key, "tree", files)
        return key

    def _index_of(self, name: str, before: int) -> int | None:
        names = [recipe[0].words[2:] for recipe in self._recipes[:before]]
        return next((i for i in reversed(range(before)) if name.lower() in (str(i), *map(str.lower, names[i]))), None)

    def _stage(self, index: int) -> BuildStage:
        """Build a stage, once. Stages are built on demand, so those that the last one does not need are skipped."""
        if index not in self._stages:
            first, *rest = self._recipes[index]
            with _blamed_on(first):
                name = words.expand(first.words[0], self._globals, first.escape)
                platform = words.expand(first.flags.get("platform", _PLATFORM["PLATFORM"]), self._globals)
                if platform.split("/")[:2] != ["linux", _ARCHITECTURE]:
                    raise ImageError("wrong_architecture", f"This host runs {_PLATFORM['PLATFORM']}, not {platform}.")
                self._announce(first)
                base = self._source(name, index)
            stage = replace(base, config=base.config.model_copy(deep=True), args=dict(base.args))
            stage.config.env.setdefault("PATH", _PATH)
            for instruction in rest:
                with _blamed_on(instruction):
                    self._carry_out(instruction, stage, index)
                    Config.model_validate(stage.config.model_dump())
            self._stages[index] = stage
        return self._stages[index]

    def _source(self, name: str, before: int) -> BuildStage:
        """What FROM or --from names: an earlier stage, nothing, an image of Roost's, or one in a registry."""
        if (index := self._index_of(name, before)) is not None:
            return self._stage(index)
        if name.lower() == "scratch":
            return BuildStage(self.guest.empty_disk(), Config())
        if name not in self._bases:
            self._bases[name] = self.find_image(name) or importing.pull(self._job, Reference.parse(name))
            self._job.pin(self._bases[name].key)
        return BuildStage(self._bases[name], self._bases[name].config)

    def _carry_out(self, instruction: Instruction, stage: BuildStage, index: int) -> None:
        def expand(text: str) -> str:
            return words.expand(text, stage.variables, instruction.escape)

        keyword, config = instruction.keyword, stage.config
        origin = self._source(expand(instruction.flags["from"]), index) if "from" in instruction.flags else None
        self._announce(instruction)
        match keyword:
            case "ARG":
                self._declare(instruction, stage.args, stage.variables)
            case "ENV" if instruction.words and "=" not in instruction.words[0]:
                name, value = instruction.text.split(maxsplit=1)
                config.env[expand(name)] = expand(value)
            case "ENV":
                pairs = (word.split("=", 1) for word in instruction.words)
                config.env |= {expand(name): expand(value) for name, value in pairs}
            case "USER":
                config.user = expand(instruction.text)
            case "SHELL":
                stage.shell = tuple(instruction.listed or ())
            case "CMD" | "ENTRYPOINT":
                setattr(config, keyword.lower(), _argv(instruction, stage))
            case "WORKDIR":
                config.workdir = _absolute(expand(instruction.text), config.workdir)
                args = {"path": config.workdir, "owner": config.user}
                stage.disk = self._step(stage.disk, args, lambda: self.guest.change("make_folder", None, **args))
            case "RUN":
                how = (_argv(instruction, stage), stage.variables, instruction.flags.get("user", config.user))
                stage.disk = self._step(stage.disk, (how, config.workdir), lambda: self.guest.run(*how, config.workdir))
            case "COPY" | "ADD":
                self._copy(instruction, stage, origin, expand)
            case _:
                self._job.log(f"{keyword} means nothing to a workspace, and is passed over\n")

    def _declare(self, instruction: Instruction, args: dict[str, str], variables: dict[str, str]) -> None:
        for word in instruction.words:
            name, has_default, default = word.partition("=")
            if name in self.args:
                args[name] = self.args[name]
            elif has_default:
                args[name] = words.expand(default, args | variables, instruction.escape)
            elif name in self._globals:
                args[name] = self._globals[name]

    def _copy(
        self, instruction: Instruction, stage: BuildStage, origin: BuildStage | None, expand: Callable[[str], str]
    ) -> None:
        *given, last = instruction.listed or instruction.words
        sources, target = [expand(each) for each in given if each not in instruction.documents], expand(last)
        owner, mode = (expand(instruction.flags.get(name, "")) for name in ("chown", "chmod"))
        if not re.fullmatch("[0-7]{3,5}|", mode):
            raise ValueError("write --chmod in octal, such as 755")
        with self._job.file("copied.tar") as copied:
            if documents := _documents(instruction, stage):
                if sources:
                    raise ValueError("copy here-documents and files in separate instructions")
                digest, matches = _write_documents(documents, copied), len(documents)
            else:
                self.guest.enter(origin.disk if origin else self._context())
                packed = self.guest.pack(copied, "pack", root="/" if origin else _CONTEXT, sources=sources)
                digest, matches = packed.digest, packed.matches
            args = {
                "target": _absolute(target, stage.config.workdir),
                "into": matches > 1 or posixpath.basename(target) in ("", ".", ".."),
                "owner": owner,
                "mode": int(mode, 8) if mode else None,
                "extract": instruction.keyword == "ADD",
            }
            stage.disk = self._step(stage.disk, (digest, args), lambda: self.guest.change("unpack", copied, **args))

    def _context(self) -> Record:
        """Return a disk with the build's context. It is a disk so that its archives are opened only in the guest."""

        def fill() -> None:
            self.guest.change("make_folder", path=_CONTEXT, owner="")
            for archive in self.context:
                self.guest.change("add_context", archive, root=_CONTEXT)

        if self._context_disk is None:
            digests = [cache.file_digest(archive) for archive in self.context]
            self._context_disk = self._step(self.guest.empty_disk(), digests, fill, quiet=True)
        return self._context_disk

    def _step(self, disk: Record, inputs: object, change: Callable[[], None], *, quiet: bool = False) -> Record:
        layout = self._job.layout
        recipe = json.dumps([self._job.team, self.guest.runtime.name, disk.key, inputs], sort_keys=True)
        link = index_folder(layout) / hashlib.sha256(recipe.encode()).hexdigest()
        with suppress(FileNotFoundError):
            if not self.no_cache and self._job.pin(key := link.readlink().name):
                self._job.log("" if quiet else "Cached\n")
                return Record.read(layout, key)
        self.guest.enter(disk)
        change()
        made = self.guest.commit()
        link.parent.mkdir(exist_ok=True)
        with self._job.file("link") as draft:
            draft.symlink_to(Path("..", layout.image("").name, made.key))
            draft.replace(link)
        return made

    def _announce(self, instruction: Instruction) -> None:
        self._job.announce(f"Step {self._numbers[instruction.place]}: {' '.join(str(instruction).split())[:1000]}")


class _Blamed(ImageError):
    """An error whose message already names its instruction."""


@contextmanager
def _blamed_on(instruction: Instruction) -> Iterator[None]:
    where = f"{instruction.place.capitalize()} ({' '.join(str(instruction).split())[:100]}) failed"
    try:
        yield
    except _Blamed:
        raise
    except ImageError as error:
        raise _Blamed(error.code, f"{where}. {error}") from error
    except ValidationError as error:
        raise _Blamed("build_failed", f"{where}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from error
    except ValueError as error:
        raise _Blamed("bad_dockerfile", f"{where}: {str(error).rstrip('.')}.") from error


def _argv(instruction: Instruction, stage: BuildStage) -> list[str]:
    if (listed := instruction.listed) is not None:
        return listed
    if script := instruction.documents.get(instruction.text):
        return ["/bin/sh", "-c", _RUN_SCRIPT, "sh", script] if script.startswith("#!") else [*stage.shell, script]
    bodies = (body + dockerfile.delimiter(marker) for marker, body in instruction.documents.items())
    return [*stage.shell, "\n".join([instruction.text, *bodies])]


def _documents(instruction: Instruction, stage: BuildStage) -> dict[str, str]:
    """The instruction's here-documents by name, with variables expanded unless the marker is quoted."""
    return {
        dockerfile.delimiter(marker): body if marker[-1] in "\"'" else words.expand(body, stage.variables, quotes=False)
        for marker, body in instruction.documents.items()
    }


def _write_documents(documents: dict[str, str], target: Path) -> str:
    """Write here-documents to a tar, as `guest.build` packs files, and return their digest."""
    with tarfile.open(target, "w") as tar:
        for name, text in documents.items():
            member = tarfile.TarInfo(f"file/{name}")
            member.size, member.mtime = len(text.encode()), int(time.time())
            tar.addfile(member, io.BytesIO(text.encode()))
    return hashlib.sha256(json.dumps(documents).encode()).hexdigest()


def _absolute(path: str, workdir: str) -> str:
    return posixpath.normpath("/" + posixpath.join(workdir, path).lstrip("/"))
