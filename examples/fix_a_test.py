"""Fix a failing test in a small repository, take out the patch, and grade it in a clean workspace.

    pip install ./client
    source /var/lib/roost/client.env
    python examples/fix_a_test.py > fix.patch

An agent would choose the edit; here the script does.
"""

import sys

from roost_client import Roost, Workspace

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


def new_workspace(roost: Roost) -> Workspace:
    """Make one with no network. Its lifetime clears it up even if this script is killed."""
    return roost.workspaces.create(network={"mode": "none"}, lifetime_s=900, on_expiry="delete", delete_on_exit=True)


def add_repository(box: Workspace) -> None:
    box.git("repo").init()
    for name, text in FILES.items():
        box.files.write(f"repo/{name}", text)
    box.git("repo").commit("Add median", all=True)


def passes(box: Workspace, command: str, stdin: str = "") -> bool:
    """Run a command. One that fails raises nothing, so an exception here is never the code's fault."""
    result = box.exec(command, cwd="repo", stdin=stdin, timeout_s=120)
    print(f"$ {command}\n{result.stdout}{result.stderr}[{result.reason}, {result.exit_code}]\n", file=sys.stderr)
    return result.exit_code == 0


def main() -> None:
    roost = Roost()
    with new_workspace(roost) as box:
        add_repository(box)
        if passes(box, "python3 -m unittest"):
            sys.exit("The test was meant to fail.")
        [found] = box.files.grep("def median", "repo").items
        box.files.replace(found.path, "return values[", "return sorted(values)[")
        patch = box.git("repo").diff().decode()
    print(patch, end="")

    with new_workspace(roost) as clean:
        add_repository(clean)
        if not passes(clean, "git apply && python3 -m unittest", stdin=patch):
            sys.exit("The patch does not fix the test.")


if __name__ == "__main__":
    main()
