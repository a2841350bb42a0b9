import hashlib
import secrets
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support import eventually
from tests.support.api import ok, refusal


@pytest.fixture
def repository(box):
    ok(box.post("/git/init", path=box.folder))
    box.write("a.txt", b"one\n")
    ok(box.post("/git/commit", path=box.folder, message="First", all=True))
    return box


def test_status_names_each_kind_of_change(repository):
    repository.sh("git mv a.txt 'b c.txt'; echo two >>'b c.txt'; mkdir d; touch $'d/new\\nline'")
    status = ok(repository.get("/git/status", path=repository.folder))
    assert (status["branch"], status["upstream"], len(status["commit"])) == ("main", None, 40)
    assert status["files"] == [
        {"path": "b c.txt", "staged": "renamed", "unstaged": "modified", "old_path": "a.txt"},
        {"path": "d/new\nline", "staged": "untracked", "unstaged": "untracked", "old_path": None},
    ]


def test_a_diff_holds_new_and_binary_files_and_applies_elsewhere(repository):
    box = repository
    box.sh(r"git config diff.noprefix true; git config color.ui always; printf 'caf\351\r\n' >a.txt; printf '\0' >new")
    box.write("../changes.patch", ok(box.get("/git/diff", path=box.folder)))
    assert box.sh("git status --porcelain") == " M a.txt\n?? new\n"
    box.sh("git clone -q . copy; cd copy; git apply ../../changes.patch; cmp a.txt ../a.txt && cmp new ../new")
    assert ok(box.get("/git/diff", path=box.folder, staged=True)) == b""


def test_a_diff_works_before_the_first_commit(box):
    assert ok(box.post("/git/init", path=box.folder))["commit"] is None
    box.write("new", b"text\n")
    assert b"+text" in ok(box.get("/git/diff", path=box.folder))


def test_branches_and_commits(repository):
    box, here = repository, {"path": repository.folder}
    assert ok(box.post("/git/branches", name="fix/it", **here))["branch"] == "fix/it"
    assert refusal(box.post("/git/commit", message="Nothing", **here)) == (409, "nothing_to_commit")
    box.write("a.txt", b"two\n")
    ok(box.post("/git/add", files=["a.txt"], **here))
    commit = ok(box.post("/git/commit", message="--Second\n\n$(why)", author_name="Ann", **here))
    assert (commit["message"], commit["author_name"]) == ("--Second\n\n$(why)", "Ann")
    assert [each["message"] for each in ok(box.get("/git/log", **here))["items"]] == [commit["message"], "First"]
    ok(box.post("/git/checkout", ref="main", **here))
    branches = ok(box.get("/git/branches", **here))["items"]
    assert [(each["name"], each["current"]) for each in branches] == [("fix/it", False), ("main", True)]
    assert box.delete("/git/branches", name="fix/it", **here).status_code == 409
    ok(box.delete("/git/branches", name="fix/it", force=True, **here))
    ok(box.post("/git/clone", url=box.folder, path=box.path("old"), commit=commit["commit"]))
    assert box.read("old/a.txt") == b"two\n"


def test_mistakes_are_named_and_lose_nothing(repository):
    repository.write("a.txt", b"unsaved\n")
    assert repository.post("/git/checkout", path=repository.folder, ref="a.txt").status_code == 409
    assert repository.post("/git/checkout", path=repository.folder, ref="--force").status_code == 422
    assert repository.read("a.txt") == b"unsaved\n"
    for route in ("/git/status", "/git/diff"):
        assert refusal(repository.get(route, path="/tmp")) == (404, "not_a_repository")


def test_a_credential_is_lent_and_left_nowhere(any_box):
    box, password = any_box, f"{secrets.token_hex(8)} $'@"
    box.write("server.py", Path(__file__).with_name("git_server.py").read_bytes())
    ok(box.post("/git/init", path=box.path("origin.git"), bare=True))
    box.sh("git config --global credential.helper store")
    server = box.start(f"python3 server.py {hashlib.sha256(password.encode()).hexdigest()}")
    port = int(eventually(lambda: ok(box.get(f"{server}/output")), 120))
    url, one, two = f"http://127.0.0.1:{port}/origin.git", box.path("one"), box.path("two")

    for wrong in ({}, {"password": "wrong"}):
        assert refusal(box.post("/git/clone", url=url, path=one, **wrong)) == (409, "git_auth_failed")
    ok(box.post("/git/clone", url=url, path=one, password=password))
    ok(box.post("/git/commit", path=one, message="First", allow_empty=True))
    assert ok(box.post("/git/push", path=one, password=password))["upstream"].startswith("origin/")
    ok(box.post("/git/clone", url=url.replace("//", f"//me:{quote(password, safe='')}@"), path=two))
    box.write("one/file", b"shared")
    ok(box.post("/git/commit", path=one, message="Second", all=True))
    ok(box.post("/git/push", path=one, password=password))
    ok(box.post("/git/commit", path=two, message="Diverged", allow_empty=True))
    assert refusal(box.post("/git/push", path=two, password=password)) == (409, "git_rejected")
    assert refusal(box.post("/git/pull", path=two, password=password)) == (409, "git_conflict")
    assert ok(box.post("/git/pull", path=two, password=password, strategy="rebase"))["ahead"] == 1
    assert box.read("two/file") == b"shared"

    ok(box.delete(server))
    assert box.run("grep -rlsFf - ~ /tmp /dev/shm; cat leaked", stdin=password[:16])["stdout"] == ""
