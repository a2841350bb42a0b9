"""The npm packages, on the Node that Playwright brings: they need a newer one than Debian has."""

import shutil
import subprocess
from pathlib import Path

import playwright

from machines.artifacts import cache

HERE = Path(__file__).with_name("npm")
NODE = Path(playwright.__file__).with_name("driver") / "node"


def install(folder):
    shutil.copytree(HERE, folder, dirs_exist_ok=True)
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True, timeout=240)


def test_the_npm_sdks_work(stack, team, tmp_path):
    key = cache.digest((HERE / "package-lock.json").read_text())
    (tmp_path / "node_modules").symlink_to(
        cache.made_once(cache.root(stack.layout) / f"npm-{key}", install) / "node_modules"
    )
    done = subprocess.run(
        [NODE, shutil.copy(HERE / "drive.mjs", tmp_path)], capture_output=True, text=True, timeout=240
    )
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
