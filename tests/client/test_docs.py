import re
import subprocess
import sys

import pytest

from roost.host.programs import CODE


@pytest.mark.slow
def test_the_references_examples_run_and_clear_up(roost, new_team, tmp_path):
    team = new_team()
    examples = re.findall(r"^```python\n(.*?)^```", (CODE / "docs/reference/sdk.md").read_text(), re.M | re.S)
    env = roost.env | {"ROOST_API_KEY": team.api_key}
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(examples)], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(said in done.stdout for said in ("world in /tmp", "+second line", "1025", "not_found"))
    assert [team.api.get(path).json()["items"] for path in ("/workspaces", "/volumes", "/snapshots")] == [[]] * 3
