"""From the printed link to the same shell after a suspend."""

import json

from playwright.sync_api import expect

from tests.support.browsing import Console, complaints_of, confirm, expect_state, open_tab


def test_a_newcomer_finds_the_same_shell_after_a_suspend(page, stack, api, runtime):
    complaints = complaints_of(page)
    page.goto(json.loads(stack.manage("bootstrap"))["signin_url"])
    page.get_by_role("link", name="New workspace").click()
    page.get_by_label("Name").fill("first")
    page.locator(f"[name=runtime][value={runtime}]").check()
    page.get_by_label("Memory").select_option("512 MiB")
    page.get_by_label("Volume", exact=True).select_option("A new volume")
    page.get_by_label("Size (GiB)").fill("1")
    expect(page.get_by_label("Price")).to_contain_text("$0.")
    page.get_by_role("button", name="Create workspace").click()

    console = Console(page).ready()
    console.type("X=$((6*7)); echo kept$X >/data/note; (while :; do echo $((++n)) >>/tmp/n; sleep 0.1; done) &")
    console.type('sleep 0.3; echo "shell=$$; before=$(tail -1 /tmp/n);"')
    shell, before = console.number_after("shell="), console.number_after("before=")

    page.get_by_role("button", name="Suspend").click()
    expect_state(page, "Suspended")
    expect(console.status).to_contain_text("Press any key")
    assert api.get("/workspaces/first").json()["state"] == "suspended"
    page.get_by_role("button", name="Resume").click()
    expect_state(page, "Running")
    console.ready().type('sleep 0.5; echo "x=$X; same=$$; after=$(tail -1 /tmp/n); $(cat /data/note)"')
    assert (console.number_after("x="), console.number_after("same=")) == (42, shell)
    assert console.number_after("after=") > before
    console.shows("kept42")

    page.reload()
    console.ready().shows("kept42")

    open_tab(page, "Settings")
    page.get_by_role("button", name="Delete workspace").click()
    confirm(page)
    page.get_by_role("button", name="Delete now").click()
    confirm(page)
    expect(page.get_by_text("first is deleted.")).to_be_visible()
    page.get_by_role("link", name="Volumes").click()
    expect(page.get_by_role("row", name="first-data")).to_contain_text("Nothing")
    page.get_by_role("link", name="first-data").click()
    page.get_by_role("button", name="Delete volume").click()
    confirm(page)
    expect(page.get_by_text("first-data is deleted.")).to_be_visible()
    assert complaints == []
