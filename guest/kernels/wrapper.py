"""Jupyter kernels for Bash, JavaScript and TypeScript: `wrapper.py LANGUAGE -f CONNECTION_FILE`.

The language runs as a child. It is told on stdin to run the cell's file, and answers with one line of JSON on a
descriptor of its own, so nothing that a cell prints or reads can be taken for the protocol.
"""

import codecs
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
from typing import Any

from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel

HERE = os.path.dirname(os.path.abspath(__file__))

# An interactive Bash drops whatever it is running on SIGINT, and lives. It then shows a prompt, which is the answer.
BASH_SETUP = """\
PS1= PS2=; set +o history +H; unset HISTFILE; export -n PS1 PS2 PROMPT_COMMAND
PROMPT_COMMAND='{{ builtin printf "{{\\"status\\": %d}}\\n" $? >&{answers}; }} 2>/dev/null'
"""


class Wrapper(Kernel):
    implementation = "roost"
    implementation_version = "1"
    banner = ""

    def start_child(self, language: str, cell_file: str) -> None:
        self.language_info = {"name": language}
        self._cell_file = cell_file
        reading, writing = os.pipe()
        answers = fcntl.fcntl(writing, fcntl.F_DUPFD, 200)  # clear of the numbers that scripts use
        if language == "bash":
            argv = ["bash", "--norc", "--noprofile", "--noediting", "+m", "-i"]
            setup, self._run_cell = BASH_SETUP.format(answers=answers), f"builtin source {cell_file} </dev/null\n"
        else:
            argv = ["node", f"{HERE}/node.js", str(answers), language]
            setup, self._run_cell = "\n", f"{cell_file}\n"
        pipe = subprocess.PIPE
        self._child: Any = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[answers], bufsize=0)
        os.close(writing)
        os.close(answers)
        self._answers = os.fdopen(reading, "rb")
        self._outputs: dict[Any, str] = {self._child.stdout: "stdout", self._child.stderr: "stderr"}
        self._decoders = {pipe: codecs.getincrementaldecoder("utf-8")("replace") for pipe in self._outputs}
        self._ask(setup, silent=True)

    def pre_handler_hook(self) -> None:
        """Ignore SIGINT while a cell runs. It goes to the whole process group, and is for the child to act on."""
        self.saved_sigint_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)

    def _ask(self, line: str, silent: bool) -> dict[str, Any]:
        self._child.stdin.write(line.encode())
        while True:
            ready = select.select([self._answers, *self._outputs], [], [], 0.2)[0]
            # The child writes its output before its answer, and one read empties a pipe.
            for pipe in select.select(list(self._outputs), [], [], 0)[0]:
                if not (data := pipe.read(1 << 20)):
                    del self._outputs[pipe]
                elif not silent:
                    self._publish("stream", name=self._outputs[pipe], text=self._decoders[pipe].decode(data))
            if self._answers in ready and (answer := self._answers.readline()):
                return json.loads(answer)
            if (status := self._child.poll()) is not None:
                self.iopub_thread.stop()  # sends what is queued
                self.iopub_thread.socket.close(linger=1000)
                os._exit(128 - status if status < 0 else status)

    def _publish(self, kind: str, **content: Any) -> None:
        self.send_response(self.iopub_socket, kind, content)

    def do_execute(self, code: str, silent: bool, *args: Any, **kwargs: Any) -> dict[str, Any]:
        with open(self._cell_file, "w", encoding="utf-8") as cell:
            cell.write(code)
        answer = self._ask(self._run_cell, silent)
        count = {"execution_count": self.execution_count}
        if status := answer.get("status"):
            answer["error"] = {"ename": "ExitStatus", "evalue": str(status), "traceback": []}
        if error := answer.get("error"):
            self._publish("error", **error)
            return {"status": "error", **count, **error}
        if data := answer.get("data"):
            self._publish("execute_result", data=data, metadata={}, **count)
        return {"status": "ok", "payload": [], "user_expressions": {}, **count}


if __name__ == "__main__":
    app = IPKernelApp.instance(kernel_class=Wrapper)
    app.initialize(sys.argv[2:])
    app.kernel.start_child(sys.argv[1], os.path.join(os.path.dirname(app.abs_connection_file), "cell"))
    app.start()
