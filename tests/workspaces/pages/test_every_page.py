"""Each page that the URL configuration has: accessible, whole on a phone, and with markup in names kept as text."""

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import routes, temporary_workspace
from tests.support.browsing import Console, complaints_of

MARKUP = "<img src=x data-injected>\"'&"
NOT_FOR_MEMBERS = ("/admin", "/api", "/accounts/^", "/accounts/oidc")
LOOKS = [
    pytest.param("light", 1280, id="desk"),
    pytest.param("dark", 360, id="phone", marks=pytest.mark.slow),
    pytest.param("dark", 1280, id="dark desk", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module")
def things(stack, team):
    volume = team.api.post("/volumes", json={"name": MARKUP, "size_gib": 1}).json()
    body = {"name": MARKUP, "labels": {"<b>": MARKUP}, "volumes": [{"volume": volume["id"], "path": f"/{MARKUP}"}]}
    with temporary_workspace(team.api, **body) as workspace:
        yield routes.furnish(stack, team, workspace)


def faults(page):
    """Of the page as it is now."""
    expect(page.locator(".htmx-request:visible")).to_have_count(0)
    violations = Axe().run(page).response["violations"]
    found = [
        f"{violation['id']}: {node['html'][:150]} {node['failureSummary'][-200:]}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:2]
    ]
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append("wider than the screen")
    if page.locator("[data-injected]").count():
        found.append("a name became markup")
    return [f"{page.url}: {fault}" for fault in found]


def is_a_whole_page(url, cookies):
    with httpx.stream("GET", url, cookies=cookies, trust_env=False, timeout=60) as answer:
        is_html = answer.is_success and answer.headers["Content-Type"].startswith("text/html")
        return is_html and answer.read().lstrip().startswith(b"<!doctype")


def set_look(page, scheme, width):
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    page.set_viewport_size({"width": width, "height": 800})


@pytest.mark.parametrize(("scheme", "width"), LOOKS)
def test_a_members_pages(dashboard, stack, things, scheme, width):
    set_look(dashboard, scheme, width)
    found, seen = [], set()
    cookies = {cookie["name"]: cookie["value"] for cookie in dashboard.context.cookies()}
    for route in routes.pages():
        if not route.pattern.startswith(NOT_FOR_MEMBERS) and set(route.kinds) <= things.keys():
            url = stack.url + route.path(things)
            if is_a_whole_page(url, cookies):
                seen.add(route.pattern)
                dashboard.goto(url)
                for tab in dashboard.locator("[data-tabs] a").all():
                    tab.click()
                    dashboard.wait_for_timeout(300)  # for its parts to ask for their content
                    found += faults(dashboard)
                found += faults(dashboard)
    assert found == []
    assert seen >= {"/workspaces/new/", "/workspaces/{workspace_id}/", "/volumes/{volume_id}/", "/usage/", "/team/"}


@pytest.mark.parametrize(("scheme", "width"), LOOKS)
def test_a_strangers_pages(page, stack, team, things, scheme, width):
    set_look(page, scheme, width)
    complaints = complaints_of(page)
    share = team.api.post(f"/workspaces/{things['workspaces']}/shares").json()
    invitation = team.api.post("/team/invitations", json={"email": "new@example.com"}).json()
    for url in (stack.url, f"{stack.url}/nowhere/", f"{stack.url}/shared/gone/", invitation["url"], share["url"]):
        page.goto(url)
        complaints += faults(page)
    assert complaints == []


def test_a_terminals_title_stays_text_and_its_dialogs_are_accessible(dashboard, stack, things):
    dashboard.goto(f"{stack.url}/workspaces/{things['workspaces']}/")
    Console(dashboard).ready().type(r"PS1='$ '; printf '\033]0;<img src=x data-injected>\007'")
    expect(dashboard.locator("[data-part=title]")).to_have_text("<img src=x data-injected>")
    for button in ("Share", "New terminal"):
        dashboard.get_by_role("button", name=button).click()
        expect(dashboard.get_by_role("dialog")).to_be_visible()
        assert faults(dashboard) == []
        dashboard.keyboard.press("Escape")
