"""docs/tutorial.md, typed into two terminals as it is printed.

A `sh` block is typed, a `text` block must be in what the commands before it printed, and `<kbd>` keys are pressed.
"""

import contextlib
import re
import secrets
import signal
import subprocess
import sys

import pytest

from roost.host.programs import CODE
from tests.docs.markdown import tokens
from tests.support import scratch
from tests.support.console import Console
from tests.support.stack import START_TIMEOUT_S, free_port

PROMPT = "reader$ "
KEYS = {"Enter": "\r", "Ctrl-C": "\x03"}
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def steps():
    """Yields `("sh", block)`, `("text", block)` and `("keys", keys)`, in the page's order."""
    for token in tokens(CODE / "docs" / "tutorial.md"):
        if token.type == "fence":
            yield token.info, token.content
        elif token.type == "inline" and (keys := re.findall("<kbd>(.+?)</kbd>", token.content)):
            yield "keys", "".join(KEYS.get(key, key) for key in keys)


class Reader:
    """Has a checkout, and a data folder and ports that nobody else uses."""

    def __init__(self, checkout):
        self.layout, self.port = scratch.new_layout(), free_port()
        self.checkout = checkout
        (checkout / "scripts").symlink_to(CODE / "scripts")
        (checkout / ".venv").symlink_to(sys.prefix)
        self.env = scratch.clean_environment() | {"TERM": "xterm", "PYTHONPATH": str(CODE)}

    @contextlib.contextmanager
    def first_terminal(self, start):
        settings = {
            "ROOST_VENV": sys.prefix,
            "ROOST_DATA_DIR": str(self.layout.data_dir),
            "ROOST_PORT": str(self.port),
            "ROOST_SSH_PORT": str(free_port()),
        }
        with Console(["bash", "-c", f"exec {start}"], cwd=self.checkout, env=self.env | settings) as console:
            try:
                yield console
            finally:
                if console.process.poll() is None:
                    print(scratch.log_tails(self.layout))
                    destroy = [sys.executable, "-m", "roost", "manage", "destroy_all", "--skip-checks"]
                    subprocess.run(destroy, cwd=CODE, env=self.env | settings, timeout=120)
                    console.process.send_signal(signal.SIGINT)
                    console.process.wait(300)
                scratch.remove(self.layout)

    def second_terminal(self):
        """In a mount namespace where /var/lib/roost is the scratch data folder, since the page names that path."""
        view = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/var/lib", "--symlink", self.layout.data_dir]
        env = {name: value for name, value in self.env.items() if "proxy" not in name.lower()}
        env |= {"HOME": str(self.checkout), "PS1": PROMPT}
        return Console([*view, "/var/lib/roost", "--die-with-parent", "bash", "--norc"], cwd=self.checkout, env=env)

    def check(self, printed, output):
        """The printed lines are whole lines of the output, in order. `...` stands for any text."""
        here = {
            r"\.\.\.": ".+",
            ":8000": f":{self.port}",
            "/var/lib/roost": re.escape(str(self.layout.data_dir)),
            "gvisor": "(gvisor|kvm)",
            "1s": r"\d+[sm]",
        }
        lines = (" ".join(line.split()) for line in ESCAPES.sub("", output).splitlines())
        for line in printed.splitlines():
            pattern = re.escape(" ".join(line.split()))
            for text, varying in here.items():
                pattern = pattern.replace(text, varying)
            assert any(re.fullmatch(pattern, seen) for seen in lines), f"no {line!r} in:\n{output}"


def enter(console, command):
    """Types one command, and returns what it printed. It must succeed."""
    if command.startswith("roost shell "):
        console.type(f"{command}\r")
        console.expect(f"user@{command.split()[-1]}")
        return ""
    mark = secrets.token_hex(4)  # new each time, because a terminal replays its scrollback
    console.type(f"echo {mark}''-begin; {{ {command}\r}}; echo {mark}''-end $?\r")
    console.expect(f"{mark}-begin")
    output = console.expect(f"{mark}-end ")
    assert console.expect("\r") == "0", f"{command} failed:\n{output}"
    return output


@pytest.mark.heavy
@pytest.mark.timeout(START_TIMEOUT_S + 300)
def test_the_tutorial_works_as_it_is_printed(tmp_path):
    (_, start), (_, greeting), *middle, (_, stop) = steps()
    reader = Reader(tmp_path)

    with reader.first_terminal(start) as first:
        reader.check(greeting, first.expect("Ctrl-C", START_TIMEOUT_S))
        with reader.second_terminal() as second:
            second.expect(PROMPT)
            for kind, text in middle:
                if kind == "sh":
                    output = "".join(enter(second, command) for command in re.split(r"(?<!\\)\n", text.strip()))
                elif kind == "text":
                    reader.check(text, output)
                else:
                    assert kind == "keys", f"This test cannot run a block of {kind}."
                    second.type(text)
                    second.expect(PROMPT)
        first.type(stop)

        assert first.process.wait(120) == 0
