"""Previews in Chromium, which alone can show what cookies and origins really do."""

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def sign_in(page, team):
    page.get_by_label("Email").fill(team.email)
    page.get_by_label("Password").fill(team.password)
    page.get_by_role("button", name="Sign in").click()


def test_a_member_opens_a_private_preview_of_a_suspended_workspace(site, page):
    site.ask("suspend")
    page.goto(f"{site.origin}/deep/page?a=1")
    sign_in(page, site.team)
    expect(page.locator("output")).to_have_text("echo ping")
    assert page.url == f"{site.origin}/deep/page?a=1"
    assert page.evaluate("document.cookie") == ""
    assert "roost_" not in page.evaluate("fetch('/seen').then((reply) => reply.text())")

    page.goto(f"{site.stack.url}/keys/")
    page.evaluate("document.querySelector('form[action*=logout]').submit()")
    page.wait_for_url("**/login/**")
    page.goto(site.origin)
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_another_teams_member_needs_a_signed_link(site, stranger, page):
    page.goto(site.origin)
    sign_in(page, stranger)
    expect(page.get_by_text("None of your teams has this preview")).to_be_visible()

    page.goto(site.share()["url"])
    expect(page.locator("output")).to_have_text("echo ping")
    assert page.url == f"{site.origin}/"


@pytest.mark.parametrize("dashboard", ["127.0.0.1", "localhost"])
def test_a_preview_page_cannot_touch_the_dashboards_cookies(site, page, dashboard):
    url = f"http://{dashboard}:{site.stack.port}"
    page.goto(f"{url}/keys/")
    sign_in(page, site.team)
    page.wait_for_url(f"{url}/keys/")
    before = page.context.cookies(url)
    assert "roost_session" in [cookie["name"] for cookie in before]

    page.goto(site.share()["url"])
    page.evaluate(f"document.cookie = 'roost_csrf=planted; domain={dashboard}'; fetch('/cookies')")
    assert page.evaluate("document.cookie") == "mine=1"
    assert page.context.cookies(url) == before


def test_the_panel_lists_ports_and_manages_links_and_services(site, page):
    page.goto(f"{site.stack.url}/workspaces/{site.id}/")
    sign_in(page, site.team)
    page.get_by_role("link", name="Previews").click()
    page.get_by_label("Service name").fill("files")
    page.get_by_label("Service command").fill("echo '<b>ready</b>'; python3 -m http.server 4000")
    page.get_by_role("button", name="Add service").click()
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open port 4000").click()
    expect(opened.value.get_by_role("link", name="web.py")).to_be_visible()
    opened.value.close()

    service = page.get_by_role("row", name="files")
    service.get_by_role("button", name="Log").click()
    expect(page.locator("#service-log")).to_contain_text("<b>ready</b>")

    page.get_by_label("Port", exact=True).fill("4000")
    page.get_by_role("button", name="Create link").click()
    link = page.get_by_role("row", name="http://4000-")
    url = link.locator("code").text_content()
    assert "web.py" in site.request(url).text
    for row, action in ((link, "Revoke"), (service, "Remove")):
        row.get_by_role("button", name=action).click()
        page.get_by_role("button", name="Confirm").click()
        expect(row).to_be_hidden()
    page.goto(url)
    expect(page.get_by_role("alert")).to_contain_text("revoked")
