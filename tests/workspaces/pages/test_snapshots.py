from playwright.sync_api import expect

from tests.support import run
from tests.support.browsing import confirm, open_tab


def take(page, name):
    page.get_by_label("Snapshot name").fill(name)
    page.get_by_role("button", name="Take snapshot").click()


def test_the_timeline_takes_restores_and_forks(stack, team, dashboard, make_workspace):
    page, workspace = dashboard, make_workspace(team.api, runtime="gvisor", labels={"page": "snapshots"})
    run(team.api, workspace, "echo good >note")
    page.goto(f"{stack.url}/workspaces/{workspace['id']}/")
    open_tab(page, "Snapshots")
    expect(page.get_by_text("No snapshots yet")).to_be_visible()
    take(page, "<b>good")
    timeline = page.locator(".timeline")
    expect(timeline).to_contain_text("With processes")
    take(page, "<b>good")
    expect(page.get_by_text("already has a snapshot named")).to_be_visible()

    run(team.api, workspace, "rm note")
    timeline.get_by_role("button", name="Restore").click()
    confirm(page)
    expect(timeline).to_contain_text("Restored to <b>good")
    assert run(team.api, workspace, "cat note")["stdout"] == "good\n"
    timeline.get_by_role("button", name="Undo restore").click()
    confirm(page)
    expect(timeline).to_contain_text("Restored to before-restore-")
    assert run(team.api, workspace, "ls note")["exit_code"] != 0
    for snapshot in team.api.get(f"/workspaces/{workspace['id']}/snapshots").json()["items"]:
        if snapshot["undo"]:
            team.api.delete(f"/snapshots/{snapshot['id']}").raise_for_status()
    page.get_by_role("button", name="Fork").click()
    timeline.get_by_role("link").click()
    open_tab(page, "Snapshots")
    expect(timeline).to_contain_text(f"Forked from {workspace['name']}")

    page.goto("about:blank")  # a deleted workspace's page leaves by itself, which would cut the next visit short
    team.api.delete("/workspaces?label=page=snapshots")
    page.goto(f"{stack.url}/snapshots/")
    expect(page.get_by_text(f"Of the deleted workspace {workspace['name']}")).to_be_visible()
    page.get_by_role("button", name="Delete").click()
    confirm(page)
    expect(page.get_by_text("No snapshots yet")).to_be_visible()


def test_a_volume_gets_a_schedule_and_a_copy(stack, team, dashboard):
    page, volume = dashboard, team.api.post("/volumes", json={"size_gib": 1}).json()
    page.goto(f"{stack.url}/volumes/{volume['id']}/")
    page.locator("#snapshot-actions").scroll_into_view_if_needed()
    page.get_by_label("Take one").select_option("Every day")
    page.get_by_role("button", name="Save schedule").click()
    expect(page.locator(".timeline")).to_contain_text("Scheduled")
    assert team.api.get(f"/volumes/{volume['id']}").json()["snapshot_schedule"] == {"every_s": 86400, "keep": 7}
    page.get_by_role("button", name="New volume").click()
    expect(page.get_by_text("is a copy of scheduled-")).to_be_visible()
