"""Holds one Jupyter kernel for the agent: `driver.py LANGUAGE SCRATCH_FOLDER`.

Each line of stdin is `{"code", "env"}` or `{"interrupt": true}`, and each line of stdout is an event. If the kernel
dies, so does this process.
"""

import contextlib
import json
import os
import queue
import re
import shlex
import sys
import threading
from collections.abc import Iterator
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
START_TIMEOUT_S = 300
MAX_TEXT_CHARACTERS = 1_000_000
TAIL_CHARACTERS = 50_000
MAX_RESULTS_BYTES = 16 << 20
COLOUR = re.compile(r"\x1b\[[0-9;]*m")

OWN_KERNELS = {
    "python": ["-m", "ipykernel_launcher", "--HistoryManager.enabled=False"],
    "bash": [f"{HERE}/wrapper.py", "bash"],
    "javascript": [f"{HERE}/wrapper.py", "javascript"],
    "typescript": [f"{HERE}/wrapper.py", "typescript"],
}

Event = dict[str, Any]


def emit(event: Event) -> None:
    print(json.dumps(event), flush=True)


def start(language: str, folder: str) -> tuple[Any, Any]:
    import zmq
    from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
    from jupyter_client.manager import KernelManager

    class Specs(KernelSpecManager):
        def get_kernel_spec(self, kernel_name: str) -> Any:
            if language in OWN_KERNELS:  # not `kernel_name`, in which Jupyter turns python into python3
                return KernelSpec(argv=[sys.executable, *OWN_KERNELS[language], "-f", "{connection_file}"])
            installed = {name: KernelSpec.from_resource_dir(path) for name, path in self.find_kernel_specs().items()}
            by_language = {spec.language.lower(): spec for spec in installed.values()}
            if spec := (by_language | installed).get(language):
                return spec
            known = ", ".join(sorted({*OWN_KERNELS, *installed}))
            raise LookupError(f"No kernel for {language} is installed. This workspace has: {known}.")

    # Unix sockets keep the kernel out of the workspace's list of ports, but not every other kernel can use them.
    address = {"transport": "ipc", "ip": f"{folder}/socket"} if language in OWN_KERNELS else {}
    manager = KernelManager(
        kernel_name=language, kernel_spec_manager=Specs(), connection_file=f"{folder}/kernel.json", **address
    )
    manager.start_kernel(stdout=sys.stderr)
    client = manager.client()
    client.context.setsockopt(zmq.RCVHWM, 0)  # a full queue drops messages, the one that ends a cell among them
    client.start_channels(stdin=False, hb=False, control=False)
    client.wait_for_ready(timeout=START_TIMEOUT_S)
    if language == "python":
        list(execute(manager, client, f"__import__('runpy').run_path({HERE + '/formats.py'!r})", silent=True))
    return manager, client


def execute(manager: Any, client: Any, code: str, *, silent: bool = False) -> Iterator[Event]:
    request = client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
    while True:
        try:
            message = client.get_iopub_msg(timeout=0.2)
        except queue.Empty:
            if not manager.is_alive():
                return
            continue
        if message["parent_header"].get("msg_id") != request:
            continue
        kind, content = message["msg_type"], message["content"]
        if kind == "status" and content["execution_state"] == "idle":
            break
        if kind == "execute_input":
            yield {"type": "count", "execution_count": content["execution_count"]}
        elif kind == "stream":
            yield {"type": content["name"], "text": content["text"]}
        elif kind in ("execute_result", "display_data", "update_display_data"):
            yield {"type": "result", "data": content["data"], "main": kind == "execute_result"}
        elif kind == "error":
            traceback = COLOUR.sub("", "\n".join(content["traceback"]))
            name, value = content["ename"][:1000], content["evalue"][:TAIL_CHARACTERS]
            yield {"type": "exception", "name": name, "value": value, "traceback": traceback[-TAIL_CHARACTERS:]}
    with contextlib.suppress(queue.Empty):
        while client.get_shell_msg(timeout=0):
            pass  # the replies repeat what has been said


def env_override(language: str, env: dict[str, str]) -> tuple[str, str] | None:
    """Code that sets these variables in the kernel, and code that puts back what was there."""
    if language == "python":
        patch = f"__import__('unittest.mock').mock.patch.dict('os.environ', {env!r})"
        return f"_roost_env = {patch}; _roost_env.start()", "_roost_env.stop(); del _roost_env"
    if language == "bash":
        names, pairs = shlex.join(env), shlex.join(map("=".join, env.items()))
        before = f"_roost_env=$(declare -p -- {names}); export -- {pairs}"
        return before, f'unset -- {names}; eval "$_roost_env"; unset _roost_env'
    if language in OWN_KERNELS:
        before = f"var _roost_env = {{...process.env}}; Object.assign(process.env, {json.dumps(env)})"
        undo = "name in _roost_env ? (process.env[name] = _roost_env[name]) : delete process.env[name]"
        return before, f"{json.dumps(list(env))}.forEach((name) => ({undo}))"
    return None


def run_cell(manager: Any, client: Any, language: str, code: str, env: dict[str, str]) -> Iterator[Event]:
    if not env:
        yield from execute(manager, client, code)
    elif around := env_override(language, env):
        list(execute(manager, client, around[0], silent=True))
        yield from execute(manager, client, code)
        list(execute(manager, client, around[1], silent=True))
    else:
        value = "This kernel takes no variables for one cell. Give them to its context."
        yield {"type": "exception", "name": "Unsupported", "value": value, "traceback": ""}


def bounded(events: Iterator[Event]) -> Iterator[Event]:
    """Limit a cell's output. Of a flood of text, the start passes at once and the end when the cell is over."""
    room = {"stdout": MAX_TEXT_CHARACTERS, "stderr": MAX_TEXT_CHARACTERS, "result": MAX_RESULTS_BYTES}
    tails = {"stdout": "", "stderr": ""}
    for event in events:
        kind = event["type"]
        if kind in tails:
            text, kept = event["text"], max(room[kind], 0)
            room[kind] -= len(text)
            tails[kind] = (tails[kind] + text[kept:])[-TAIL_CHARACTERS:]
            if text[:kept]:
                yield {"type": kind, "text": text[:kept]}
        elif kind == "result":
            room[kind] -= len(json.dumps(event))
            if room[kind] >= 0:
                yield event
        else:
            yield event
    for kind, tail in tails.items():
        if (dropped := -room[kind] - len(tail)) > 0:
            yield {"type": "truncated"}
            yield {"type": kind, "text": f"\n[... {dropped} characters dropped ...]\n"}
        if tail:
            yield {"type": kind, "text": tail}
    if room["result"] < 0:
        yield {"type": "truncated"}


def serve(manager: Any, client: Any, language: str) -> int:
    cells: queue.Queue[dict[str, Any] | None] = queue.Queue()
    kernel = manager.provisioner.process

    def listen() -> None:
        for request in map(json.loads, sys.stdin):
            if "code" in request:
                cells.put(request)
            else:
                manager.interrupt_kernel()
        kernel.kill()

    def await_kernel_exit() -> None:
        kernel.wait()
        cells.put(None)

    for work in (listen, await_kernel_exit):
        threading.Thread(target=work, daemon=True).start()
    emit({"type": "ready"})
    for cell in iter(cells.get, None):
        for event in bounded(run_cell(manager, client, language, **cell)):
            emit(event)
        if kernel.returncode is None:
            emit({"type": "done"})
    return 128 - kernel.returncode if kernel.returncode < 0 else kernel.returncode


def main(language: str, folder: str) -> int:
    os.mkdir(folder, 0o700)
    try:
        manager, client = start(language, folder)
    except ImportError as error:
        message = f"The interpreter needs {error.name}. Use the image `code`, or install ipykernel in the workspace."
    except (LookupError, OSError, RuntimeError) as error:
        message = f"The {language} kernel did not start. {error}"
    else:
        return serve(manager, client, language)
    emit({"type": "refused", "message": message})
    return 1


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # an orderly exit would wait for the threads and sockets
