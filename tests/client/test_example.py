import os
import subprocess
import sys

from roost.host.programs import CODE


def test_the_example_fixes_its_test_and_clears_up(stack, new_team):
    team = new_team()
    env = os.environ | {"ROOST_URL": stack.url, "ROOST_API_KEY": team.api_key, "NO_PROXY": "*", "no_proxy": "*"}
    env["PYTHONPATH"] = str(CODE)
    done = subprocess.run([sys.executable, CODE / "examples/fix_a_test.py"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "FAILED" in done.stderr and "+    return sorted(values)[" in done.stdout
    assert team.api.get("/workspaces").json()["items"] == []
