"""The forms and lists, and what they say when something is wrong."""

import pytest
from django.forms import ValidationError
from playwright.sync_api import expect

from tests.support import eventually, run
from tests.support.browsing import confirm, expect_state, open_tab
from tests.support.sessions import signed_in
from workspaces.pages.fields import Environment

FORM = {"image": "base", "runtime": "container", "cpu": 1, "memory_mib": 512, "disk_gib": 10, "idle_timeout_s": 900}


def test_a_pasted_env_file_reads_as_a_shell_would_read_it():
    pasted = "\ufeffA=1\r\n\r\n# why\r\nexport B='two words' # more\r\nC=\"x\r\ny\"\r\nD=\r\nE=a=$b\r\n"
    assert Environment().clean(pasted) == {"A": "1", "B": "two words", "C": "x\ny", "D": "", "E": "a=$b"}
    for bad in ("just words", "ALONE", 'A="unclosed'):
        with pytest.raises(ValidationError, match="NAME=value"):
            Environment().clean(bad)


def test_a_refused_form_says_why_keeps_what_was_typed_and_leaves_nothing(stack, team, make_workspace):
    make_workspace(team.api, name="taken")
    with signed_in(stack, team) as client:
        for wrong, why in [
            ({"name": "Taken"}, "already has a workspace"),
            ({"name": "a/b"}, "no slash"),
            ({"image": "nope"}, "no image named"),
            ({"disk_gib": 10**6}, "less than or equal to 4096"),
            ({"path": "/etc"}, "cannot be mounted at /etc"),
        ]:
            data = FORM | {"volume": "new", "size_gib": 1, "path": "/data", "labels": "typed=this"} | wrong
            response = client.post("/workspaces/new/", data=data)
            assert response.status_code == 422
            assert why in response.text and "typed=this" in response.text
    assert team.api.get("/volumes").json()["items"] == []
    assert len(team.api.get("/workspaces").json()["items"]) == 1


def test_the_list_follows_changes_and_narrows(dashboard, stack, team, make_workspace):
    dashboard.goto(stack.url)
    expect(dashboard.get_by_text("No workspaces yet")).to_be_visible()
    make_workspace(team.api, name="alpha", labels={"run": "7"})
    beta = make_workspace(team.api, name="beta")
    rows = dashboard.locator("#workspaces tbody .name")
    expect(rows).to_have_text(["beta", "alpha"])
    dashboard.get_by_role("row", name="beta").get_by_role("button", name="Suspend").click()
    expect(dashboard.get_by_role("row", name="beta")).to_contain_text("Suspended")
    assert team.api.get(f"/workspaces/{beta['id']}").json()["state"] == "suspended"
    for typed, found in [("run=7", ["alpha"]), ("ET", ["beta"]), ("zz", []), ("", ["beta", "alpha"])]:
        dashboard.get_by_role("searchbox").fill(typed)
        expect(rows).to_have_text(found)
    dashboard.get_by_role("radiogroup").get_by_text("Running").click()
    expect(rows).to_have_text(["alpha"])


def test_settings_keep_unseen_variables_and_ask_before_a_restart(dashboard, stack, team, make_workspace):
    workspace = make_workspace(team.api, env={"KEPT": "unseen-value", "OLD": "2"}, labels={"note": "two\nlines"})
    dashboard.goto(f"{stack.url}/workspaces/{workspace['id']}/#settings")
    form = dashboard.locator("#settings-form")
    form.get_by_label("Name", exact=True).fill("renamed")
    form.get_by_label("Add or replace variables").fill("NEW='a b'")
    form.get_by_label("OLD").check()
    assert "unseen-value" not in dashboard.content()
    form.get_by_role("button", name="Save settings").click()
    expect(dashboard.get_by_role("heading", level=1)).to_contain_text("renamed")
    eventually(lambda: run(team.api, workspace, 'echo "$KEPT,$OLD,$NEW"')["stdout"] == "unseen-value,,a b\n")
    assert team.api.get("/workspaces/renamed").json()["labels"] == {"note": "two\nlines"}

    form.get_by_label("Disk").fill("11")
    form.get_by_role("button", name="Save settings").click()
    expect(form).to_contain_text("takes a restart")
    assert team.api.get("/workspaces/renamed").json()["disk_gib"] == 10
    form.get_by_role("button", name="Save and restart").click()
    expect(dashboard.locator(".meta")).to_contain_text("11 GiB disk")
    expect_state(dashboard, "Running")


def test_the_page_shows_when_a_timer_deletes_and_turns_it_off(dashboard, stack, team, make_workspace):
    path = f"/workspaces/{make_workspace(team.api, delete_after_stop_s=600)['id']}"
    dashboard.goto(f"{stack.url}{path}/#settings")
    dashboard.get_by_role("button", name="Stop", exact=True).click()
    expect(dashboard.locator("#confirm")).to_contain_text("deleted with its files after 10 minutes")
    confirm(dashboard)
    expect(dashboard.get_by_text("It will be deleted on")).to_be_visible()
    form = dashboard.locator("#timers-form")
    form.scroll_into_view_if_needed()
    form.get_by_label("Delete once stopped").select_option(label="Never")
    form.get_by_role("button", name="Save timers").click()
    expect(dashboard.get_by_text("It will be deleted on")).to_be_hidden()
    assert team.api.get(path).json()["delete_after_stop_s"] is None


def test_a_poll_that_returns_while_a_question_is_open_does_not_drop_the_answer(dashboard, stack, team, make_workspace):
    path, polls = f"/workspaces/{make_workspace(team.api)['id']}", []
    dashboard.route("**/head/", lambda poll: polls.append(poll))
    dashboard.goto(f"{stack.url}{path}/#settings")
    while not polls:
        dashboard.wait_for_timeout(100)
    dashboard.get_by_role("button", name="Stop", exact=True).click()
    dashboard.unroute("**/head/")  # which lets the held poll go
    expect(dashboard.locator("[data-live].htmx-request")).to_have_count(0)
    confirm(dashboard)
    expect_state(dashboard, "Stopped")


def test_a_volume_is_made_attached_grown_and_detached(dashboard, stack, team, make_workspace):
    workspace = make_workspace(team.api)
    dashboard.goto(f"{stack.url}/volumes/")
    dashboard.get_by_label("Name").fill("notes")
    dashboard.get_by_label("Size").fill("1")
    dashboard.get_by_role("button", name="Create volume").click()
    expect(dashboard.get_by_role("row", name="notes")).to_contain_text("Ready")

    dashboard.goto(f"{stack.url}/workspaces/{workspace['id']}/#volumes")
    dashboard.get_by_role("button", name="Attach").click()
    if dashboard.locator("#confirm").is_visible():
        confirm(dashboard)
    expect(dashboard.get_by_role("row", name="notes")).to_contain_text("Attached")
    assert run(team.api, workspace, "mountpoint /data")["exit_code"] == 0

    dashboard.get_by_role("link", name="notes").click()
    dashboard.get_by_role("button", name="Delete volume").click()
    confirm(dashboard)
    expect(dashboard.locator("#toasts")).to_contain_text("Detach it first")
    dashboard.get_by_role("link", name=workspace["name"]).click()
    dashboard.get_by_role("button", name="Detach").click()
    confirm(dashboard)
    expect(dashboard.get_by_text("No volume is attached")).to_be_visible()
    open_tab(dashboard, "Overview")
    expect(dashboard.get_by_role("row", name="Detach notes")).to_contain_text(team.email)

    dashboard.goto(f"{stack.url}/volumes/{team.api.get('/volumes/notes').json()['id']}/")
    dashboard.get_by_label("Size").fill("2")
    dashboard.get_by_role("button", name="Save volume").click()
    expect(dashboard.locator(".facts")).to_contain_text("2 GiB")


def test_the_overview_says_what_keeps_it_awake_and_wakes_nothing(dashboard, stack, team, make_workspace):
    workspace = make_workspace(team.api, memory_mib=512)
    path = f"/workspaces/{workspace['id']}"
    team.api.post(f"{path}/leases", json={"reason": "night build"})
    dashboard.goto(f"{stack.url}{path}/#overview")
    expect(dashboard.locator("[data-gauge=memory]")).to_contain_text("of 512 MiB")
    expect(dashboard.get_by_text("night build")).to_be_visible()
    team.api.post(f"{path}/suspend")
    dashboard.reload()
    expect(dashboard.locator("[data-gauge=memory]")).to_contain_text("not running")
    expect(dashboard.get_by_text("Frozen in place")).to_be_visible()
    assert team.api.get(path).json()["state"] == "suspended"
    team.api.delete(path)
    expect(dashboard.get_by_role("heading", name="Not found")).to_be_visible()


def test_a_viewer_follows_a_link_into_another_of_their_teams_and_can_change_nothing(
    stack, team, new_team, make_workspace
):
    path, viewer = f"/workspaces/{make_workspace(team.api)['id']}", new_team()
    stack.python(f"""
        from accounts.models import User
        User.objects.get(email={viewer.email!r}).memberships.create(team_id={team.team_id!r}, role="viewer")
    """)
    with signed_in(stack, viewer) as client:
        page = client.get(f"{path}/").text
        assert "data-read-only" in page and f"{path}/suspend/" not in page
        for action in (
            "suspend",
            "delete",
            "settings",
            "timers",
            "volumes/attach",
            "terminals/a/close",
            "terminals/a/shares",
        ):
            assert client.post(f"{path}/{action}/").status_code == 403, action
