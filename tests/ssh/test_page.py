from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect


def test_a_member_adds_and_removes_a_key(stack, new_team, new_laptop, page):
    member, laptop = new_team("member"), new_laptop()
    page.goto(f"{stack.url}/ssh-keys/")
    page.fill("[name=login]", member.email)
    page.fill("[name=password]", member.password)
    page.keyboard.press("Enter")
    expect(page.locator("#command")).to_have_text(f"ssh -p {stack.ssh_port} WORKSPACE@127.0.0.1", timeout=60_000)

    def add(public_key):
        page.get_by_label("Public key").fill(public_key)
        page.get_by_role("button", name="Add key").click()

    add("nonsense")
    page.get_by_text("not one OpenSSH public key").wait_for()
    add(laptop.public_key.replace("me@laptop", "<b>bold</b>"))
    page.get_by_text("<b>bold</b>", exact=True).wait_for()
    assert b"reaches no workspace" in laptop.run("ssh", "nothing@roost", "true").stderr
    violations = Axe().run(page).response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []
    page.screenshot(path="/tmp/agent-w/ssh.png")

    page.get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Confirm").click()
    page.get_by_text("No SSH keys yet").wait_for()
    assert b"Permission denied" in laptop.run("ssh", "nothing@roost", "true").stderr
