import pytest

from tests.support.browsing import complaints_of, sign_in


@pytest.fixture(scope="module")
def team(new_team):
    return new_team()


@pytest.fixture(scope="module")
def signed_in_state(browser, stack, team):
    with browser.new_context() as context:
        sign_in(context.new_page(), stack, team)
        return context.storage_state()


@pytest.fixture
def dashboard(page, signed_in_state):
    """A page signed in as the team's owner. The test fails if the browser had anything to complain of."""
    page.context.add_cookies(signed_in_state["cookies"])
    complaints = complaints_of(page)
    yield page
    assert complaints == []
