"""Fix a failing test in a small repository, take out the patch, and grade it in a clean workspace.

    source /var/lib/roost/client.env
    python examples/fix_a_test.py > fix.patch

It needs httpx. An agent would choose the edit; here the script does.
"""

import os
import sys
import uuid

import httpx

FILES = {
    "stats.py": "def median(values):\n    return values[len(values) // 2]\n",
    "test_stats.py": (
        "import unittest\n"
        "from stats import median\n\n"
        "class Median(unittest.TestCase):\n"
        "    def test_unsorted(self):\n"
        "        self.assertEqual(median([9, 1, 5]), 5)\n"
    ),
    ".gitignore": "__pycache__/\n",
}
RUN = uuid.uuid4().hex

api = httpx.Client(
    base_url=f"{os.environ['ROOST_URL']}/api/v1",
    headers={"Authorization": f"Bearer {os.environ['ROOST_API_KEY']}"},
    timeout=None,  # every call has a limit of its own on the server
)


def call(method: str, path: str, **request) -> httpx.Response:
    """A failing command is still a 200, so an error here is never the code's fault."""
    response = api.request(method, path, **request)
    if response.is_error:
        sys.exit(f"{method} {path}: {response.json()['message']}")
    return response


def prepare() -> str:
    made = call(
        "POST",
        "/workspaces",
        json={"labels": {"run": RUN}, "network": {"mode": "none"}, "lifetime_s": 900, "on_expiry": "delete"},
    )
    workspace = f"/workspaces/{made.json()['id']}"
    call("POST", f"{workspace}/git/init", json={"path": "repo"})
    for name, text in FILES.items():
        call("PUT", f"{workspace}/files", params={"path": f"repo/{name}"}, content=text)
    call("POST", f"{workspace}/git/commit", json={"path": "repo", "message": "Add median", "all": True})
    return workspace


def run(workspace: str, command: str, stdin: str = "") -> dict:
    body = {"command": command, "cwd": "repo", "stdin": stdin, "timeout_s": 120}
    result = call("POST", f"{workspace}/exec", json=body).json()
    print(
        f"$ {command}\n{result['stdout']}{result['stderr']}[{result['reason']}, {result['exit_code']}]\n",
        file=sys.stderr,
    )
    return result


def main() -> int:
    workspace = prepare()
    if run(workspace, "python3 -m unittest")["exit_code"] == 0:
        sys.exit("The test was meant to fail.")

    [found] = call("GET", f"{workspace}/files/grep", params={"path": "repo", "pattern": "def median"}).json()["items"]
    edit = {"paths": [found["path"]], "pattern": "return values[", "replacement": "return sorted(values)["}
    call("POST", f"{workspace}/files/replace", json=edit)
    patch = call("GET", f"{workspace}/git/diff", params={"path": "repo"}).text
    print(patch, end="")

    return run(prepare(), "git apply && python3 -m unittest", stdin=patch)["exit_code"]


if __name__ == "__main__":
    try:
        sys.exit(main())
    finally:
        call("DELETE", "/workspaces", params={"label": f"run={RUN}"})
