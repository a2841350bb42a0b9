"""The network panel, the secrets page and the set-up's form, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.networking.guests import Guest
from tests.networking.sites import TOKEN
from tests.support import eventually
from tests.workspaces.pages.conftest import dashboard, signed_in_state  # noqa: F401


@pytest.fixture(scope="module")
def team(stack):
    return stack.new_team()


def test_a_refused_domain_is_allowed_from_the_log(dashboard, stack, team, new_guest):  # noqa: F811
    page, guest = dashboard, new_guest(team.api, network={"allow": ["allowed.test"]})
    assert guest.reaches("https://allowed.test") and not guest.reaches("https://other.test")
    page.goto(f"{stack.url}{guest.path}/#network")
    expect(page.get_by_role("row", name="other.test")).to_contain_text("Refused")
    page.get_by_role("button", name="Allow this domain").click()
    expect(page.get_by_label("Allow", exact=True)).to_have_value("allowed.test\nother.test")
    eventually(lambda: guest.reaches("https://other.test"))

    page.get_by_label("Deny").fill("https://other.test/")
    page.get_by_role("button", name="Save network").click()
    expect(page.get_by_text("neither a domain nor an address range")).to_be_visible()
    page.get_by_label("Deny").fill("# for now\n\nOther.test,")
    page.get_by_role("button", name="Save network").click()
    eventually(lambda: not guest.reaches("https://other.test"))


def test_from_a_secret_to_a_workspace_with_a_private_repository(dashboard, stack, team):  # noqa: F811
    page, dotfiles = dashboard, "https://allowed.test/private/dotfiles.git"
    page.goto(f"{stack.url}/secrets/")
    page.get_by_label("Name").fill("GIT_TOKEN")
    page.get_by_label("Value").fill(TOKEN)
    page.get_by_label("Bind to domains").fill("allowed.test")
    page.get_by_role("button", name="Save secret").click()
    expect(page.get_by_role("row", name="GIT_TOKEN")).to_contain_text("allowed.test")
    assert TOKEN not in page.content()

    page.goto(f"{stack.url}/workspaces/new/")
    page.get_by_label("Name", exact=True).fill("cloned")
    page.locator("[name=runtime][value=container]").check()
    page.get_by_text("Repository, set-up script and dotfiles").click()
    page.get_by_label("Git repository").fill("https://allowed.test/private/sample.git")
    page.get_by_label("Token").select_option("GIT_TOKEN")
    page.get_by_label("Set-up script").fill("echo '<b>bold</b>'\ntest -e ~/ready")
    page.get_by_label("Your dotfiles").fill(dotfiles)
    page.get_by_text("Network, variables and labels").click()
    dotenv = {"name": ".env", "mimeType": "text/plain", "buffer": b'\xef\xbb\xbf# mine\r\nexport MODE="a b"\r\n'}
    page.get_by_label("Load a .env file").set_input_files(dotenv)
    expect(page.get_by_label("Environment variables")).not_to_be_empty()
    page.get_by_role("button", name="Create workspace").click()
    expect(page.get_by_text("The set-up failed.")).to_be_visible()
    expect(page.locator(".setup-output")).to_contain_text("<b>bold</b>")

    guest = Guest(team.api, team.api.get("/workspaces/cloned").json())
    assert guest.output("touch ready; echo $MODE; cat sample/README") == "a b\nfrom git"
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".setup-output")).to_be_hidden()
    eventually(lambda: team.api.get(f"{guest.path}/setup").json()["state"] == "done")
    page.goto(f"{stack.url}/workspaces/new/")
    expect(page.get_by_label("Your dotfiles")).to_have_value(dotfiles)
