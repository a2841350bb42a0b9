"""Making a workspace from a git URL. It is here because it needs a host to clone from."""

import pytest

from tests.networking.guests import RUNTIMES, Guest
from tests.networking.sites import TOKEN

PRIVATE = "https://allowed.test/private"


@pytest.mark.parametrize("kind", RUNTIMES)
def test_a_private_repository_dotfiles_and_a_script(api, make_workspace, stack, kind):
    api.post("/secrets", json={"name": "GIT_TOKEN", "value": TOKEN, "domains": ["allowed.test"]}).raise_for_status()
    setup = {
        "git_url": f" {PRIVATE}/sample.git\n",
        "branch": "main",
        "git_secret": "GIT_TOKEN",
        "dotfiles_url": f"{PRIVATE}/dotfiles.git",
        "script": "\ufeffecho $GREETING \\\r\n  >made\r\ncat README\r\n",
    }
    try:
        guest = Guest(api, make_workspace(runtime=kind, memory_mib=512, setup=setup, env={"GREETING": "hi"}))
        outcome = api.get(f"{guest.path}/setup").json()
        assert outcome["state"] == "done" and outcome["output"].endswith("from git\n"), outcome
        assert guest.output("cat sample/made .bashrc; ls .bashrc.*").splitlines() == [
            "hi",
            "alias hello=true",
            ".bashrc.before-dotfiles",
        ]
        guest.output(f"git -C sample pull && ! grep -r {TOKEN} ~")
    finally:
        api.delete("/secrets/GIT_TOKEN")


def test_a_failure_says_why_and_can_be_tried_again(api, make_workspace, stack):
    setup = {"git_url": "http://allowed.test/sample.git", "script": "echo run >>runs; test -e ~/ready; echo >>runs"}
    guest = Guest(api, make_workspace(setup=setup, network={"mode": "none"}))
    outcome = api.get(f"{guest.path}/setup").json()
    assert outcome["state"] == "failed" and "allowed.test" in outcome["output"]

    guest.set_network(mode="public")
    assert api.post(f"{guest.path}/setup").json()["error"] == "It ended with status 1."
    guest.output("touch ready")
    assert api.post(f"{guest.path}/setup").json()["state"] == "done"
    guest.do("stop")
    assert not guest.do("start")["setting_up"]
    assert guest.output("wc -l <sample/runs") == "3"


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ({"git_url": "https://me:word@allowed.test/sample.git"}, "Put the token in a secret"),
        ({"git_url": "--upload-pack=true"}, "write it like"),
        ({"dotfiles_url": "/etc"}, "write it like"),
        ({"branch": "main"}, "needs the address"),
        ({"git_url": f"{PRIVATE}/sample.git", "git_secret": "MISSING"}, "none named MISSING"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(api, setup, advice):
    refused = api.post("/workspaces", json={"name": "refused", "runtime": "container", "setup": setup})
    assert refused.status_code == 422 and advice in refused.text and "word" not in refused.text
    assert api.get("/workspaces/refused").status_code == 404
