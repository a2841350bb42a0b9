import pytest
from playwright.sync_api import expect

from tests.support.browsing import confirm, sign_in


@pytest.mark.slow
def test_a_member_adds_and_removes_a_key(stack, new_team, new_laptop, page):
    member, laptop = new_team("member"), new_laptop()
    sign_in(page, stack, member)
    page.get_by_role("link", name="SSH keys").click()
    expect(page.locator("#command")).to_have_text(f"ssh -p {stack.ssh_port} WORKSPACE@127.0.0.1")

    def add(public_key):
        page.get_by_label("Public key").fill(public_key)
        page.get_by_role("button", name="Add key").click()

    add("nonsense")
    page.get_by_text("not one OpenSSH public key").wait_for()
    add(laptop.public_key.replace("me@laptop", "<b>bold</b>"))
    page.get_by_text("<b>bold</b>", exact=True).wait_for()
    assert b"reaches no workspace" in laptop.run("ssh", "nothing@roost", "true").stderr

    page.get_by_role("button", name="Remove").click()
    confirm(page)
    page.get_by_text("No SSH keys yet").wait_for()
    assert b"Permission denied" in laptop.run("ssh", "nothing@roost", "true").stderr
