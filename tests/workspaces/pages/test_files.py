"""The files and activity panels, and rescue, in Chromium."""

import hashlib
import os
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support import eventually, run, temporary_workspace
from tests.support.browsing import confirm, expect_state, open_tab

MARKUP = "<img src=x onerror=alert(1)> \"&'#?é"


@pytest.fixture(scope="module")
def workspace(team):
    with temporary_workspace(team.api) as workspace:
        yield workspace


@pytest.fixture
def shell(team, workspace):
    return lambda command, **body: run(team.api, workspace, command, **body)["stdout"]


@pytest.fixture
def files(dashboard, stack, workspace, shell):
    """Opens the panel once a command has prepared the home folder."""

    def show(command):
        shell(f"rm -rf ~/*; {command}", env={"MARKUP": MARKUP})
        dashboard.goto(f"{stack.url}/workspaces/{workspace['id']}/#files")
        expect(dashboard.get_by_role("button", name="Upload", exact=True)).to_be_visible()
        return dashboard

    return show


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def name_it(page, name):
    page.get_by_role("dialog").get_by_label("Name").fill(name)
    page.keyboard.press("Enter")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).click()
    return started.value.path()


def test_browsing_and_arranging_keep_markup_as_text(files, shell):
    page = files('mkdir "$MARKUP"; echo "</textarea>$MARKUP" >"$MARKUP/$MARKUP"; ln -s /etc/passwd link; cp /bin/sh .')
    press(page, MARKUP)
    expect(page.get_by_role("navigation", name="Path")).to_contain_text(MARKUP)
    press(page, f"Rename {MARKUP}")
    name_it(page, "plain.txt")
    press(page, "plain.txt")
    expect(page.get_by_label("Contents")).to_have_value(f"</textarea>{MARKUP}\n")
    assert page.locator("#files img").count() == 0

    press(page, "user")
    press(page, "New folder")
    name_it(page, "made")
    press(page, f"Delete {MARKUP}")
    confirm(page)
    expect(page.get_by_role("row", name="onerror")).to_have_count(0)
    assert shell("ls -F").split() == ["link@", "made/", "sh*"]
    press(page, "sh")
    expect(page.get_by_text("This is not a text file")).to_be_visible()
    press(page, "Disk")
    press(page, "root")
    expect(page.locator("#toasts")).to_contain_text("Permission denied")


def test_a_save_keeps_the_form_of_the_file_and_loses_nobodys_change(files, shell):
    page = files(r"printf '\xef\xbb\xbfone\r\n' >dos; chmod 750 dos; printf '\ncaf\xe9' >latin")
    press(page, "latin")
    expect(page.get_by_label("Contents")).to_have_value("\ncaf\ufffd")
    expect(page.get_by_label("Contents")).not_to_be_editable()
    press(page, "user")
    press(page, "dos")
    expect(page.get_by_label("Contents")).to_be_editable()
    page.get_by_label("Contents").press("Control+End")
    page.keyboard.type("two\n")
    page.keyboard.press("Control+s")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    assert shell("cat dos; stat -c %a dos") == "\ufeffone\r\ntwo\r\n750\n"

    shell("echo theirs >dos")
    page.keyboard.type("mine")
    press(page, "Save")
    expect(page.get_by_text("The file has changed in the workspace")).to_be_visible()
    assert shell("cat dos") == "theirs\n"
    press(page, "user")
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    press(page, "Replace it with mine")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    assert shell("cat dos") == "\ufeffone\r\ntwo\r\nmine"


def test_a_dropped_folder_is_uploaded_and_comes_back_as_a_download(files, shell, tmp_path):
    page, content = files("echo old >note"), os.urandom(3 * 2**20)
    (tmp_path / "project/empty").mkdir(parents=True)
    (tmp_path / "project/a & b.bin").write_bytes(content)
    (tmp_path / "note").write_text("new")
    drag = {"items": [], "files": [str(tmp_path / "project"), str(tmp_path / "note")], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": drag})
    expect(page.get_by_text("This folder has note already.")).to_be_visible()
    assert shell("cat note") == "old\n"
    confirm(page)
    expect(page.get_by_role("button", name="project", exact=True)).to_be_visible()
    assert shell("sha256sum project/*.bin").startswith(hashlib.sha256(content).hexdigest())

    assert download(page, "Download note").read_text() == "new"
    with tarfile.open(download(page, "Download project")) as tar:
        assert tar.extractfile("a & b.bin").read() == content and tar.getmember("empty").isdir()
    page.locator("#files-chooser").set_input_files({"name": "chosen", "mimeType": "text/plain", "buffer": b""})
    expect(page.get_by_role("button", name="chosen", exact=True)).to_be_visible()


def test_activity_shows_key_and_result(dashboard, stack, workspace, shell):
    shell(f": '{MARKUP[:28]}'; exit 3")
    shell("sleep 5", timeout_s=0.1)
    shell("echo fine")
    page = dashboard
    page.goto(f"{stack.url}/workspaces/{workspace['id']}/#activity")
    expect(page.get_by_role("row", name=MARKUP[:28])).to_contain_text("Exit 3")
    expect(page.get_by_role("row", name="sleep 5")).to_contain_text("Timed out")
    expect(page.get_by_role("row", name="echo fine").get_by_role("cell").nth(2)).to_contain_text("test")
    page.get_by_label("Only failures").check()
    expect(page.get_by_role("row", name="echo fine")).to_have_count(0)
    page.get_by_label("Search commands").fill("SLEEP")
    expect(page.locator(".activity tbody tr")).to_have_count(1)


def test_delete_export_and_undo(files, team, workspace):
    page = files("echo precious >work")
    open_tab(page, "Settings")
    press(page, "Delete workspace")
    confirm(page)
    expect_state(page, "Stopped")
    open_tab(page, "Files")
    with tarfile.open(download(page, "Export /home/user")) as tar:
        assert tar.extractfile("user/work").read() == b"precious\n"
    press(page, "Undo delete")
    eventually(lambda: team.api.get(f"/workspaces/{workspace['id']}").json()["delete_at"] is None)
    press(page, "Start")
    expect(page.get_by_role("button", name="work", exact=True)).to_be_visible()
