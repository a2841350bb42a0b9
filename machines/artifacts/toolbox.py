"""The tools: the agent on its own Python, as a tree to bind and as a disk to attach."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import guest
from guest import traits
from machines.artifacts import cache, ext4, system
from machines.runtimes.table import RUNTIMES

_SOURCE = Path(guest.__file__).parent
# -I and -S keep the image's Python and the user's variables out. The kernel passes all flags as one word.
_SHEBANG = f"#!{system.MOUNT_POINT}/{system.INTERPRETER} -ISBXutf8\nimport runpy, sys\n"
_PROGRAMS = {
    "bin/agent": _SHEBANG + 'runpy.run_module("guest", run_name="__main__")\n',
    "bin/run": _SHEBANG + 'runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)\n',
    "sudo/sudo": _SHEBANG + 'runpy.run_module("guest.sudo.client", run_name="__main__")\n',
}
# Not on the agent's command line, which must stay as it is for as long as any saved guest has it.
_TRAITS = json.dumps({name: asdict(row.traits) for name, row in RUNTIMES.items()})


def _sources() -> dict[str, bytes]:
    files = (path for path in sorted(_SOURCE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(_SOURCE)): path.read_bytes() for path in files}


def key(system_key: str) -> str:
    return cache.digest(system_key, _PROGRAMS, _TRAITS, _sources())


def pack(python: Path, folder: Path) -> None:
    tree = folder / "tree"
    shutil.copytree(python, tree)
    package = tree / system.STDLIB / "guest"
    for name, content in _sources().items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_bytes(content)
    system.compile_modules(tree, package)
    for name, text in _PROGRAMS.items():
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_text(text)
    (tree / traits.FILE).write_text(_TRAITS)
    # Every user in a guest runs these, whatever the host's umask.
    for path in (tree, *tree.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.parent.parent == tree else 0o644)
    ext4.pack(tree, folder / "tools.img", writable=False)
