"""What a person does in the browser."""

import re

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def sign_in(page, stack, team):
    page.goto(stack.url)
    page.get_by_label("Email").fill(team.email)
    page.get_by_label("Password").fill(team.password)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Workspaces", exact=True)).to_be_visible()


def complaints_of(page):
    """A list that fills with script errors, refusals by the Content-Security-Policy and faults of the server."""
    complaints = []
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
    page.on("response", lambda reply: reply.status == 500 and complaints.append(f"500 from {reply.url}"))
    return complaints


def open_tab(page, name):
    page.get_by_role("navigation", name="Workspace").get_by_role("link", name=name).click()


def confirm(page):
    page.get_by_role("button", name="Confirm").click()


def expect_state(page, state):
    expect(page.locator("#state")).to_have_text(state, timeout=240_000)


class Console:
    def __init__(self, page):
        self.page = page
        self.screen = page.locator(".console-pane:visible .xterm-rows")
        self.status = page.locator(".console [data-part=status]")

    def ready(self):
        expect(self.status).to_have_text("Connected", timeout=240_000)
        self.shows("$")
        return self

    def type(self, line):
        self.screen.click(force=True)
        self.page.keyboard.type(line + "\n")

    def paste(self, text):
        self.page.locator(".console-pane:visible textarea").evaluate(
            """(field, text) => {
                const clipboardData = new DataTransfer();
                clipboardData.setData("text/plain", text);
                field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
            }""",
            text,
        )

    def shows(self, text):
        expect(self.screen).to_contain_text(text)

    def number_after(self, label):
        pattern = re.compile(rf"{label}(\d+);")
        self.shows(pattern)
        return int(pattern.findall(self.screen.text_content())[-1])
