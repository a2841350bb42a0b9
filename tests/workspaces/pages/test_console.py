"""The terminal in Chromium."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from tests.support import eventually, run, temporary_workspace
from tests.support.browsing import Console, confirm, sign_in


@pytest.fixture(scope="module")
def workspace(team):
    with temporary_workspace(team.api) as workspace:
        yield workspace


def new_terminal(page, name):
    page.get_by_role("button", name="New terminal").click()
    page.locator("#terminal-name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator(".console-tab [aria-current=true]")).to_have_text(name)
    return Console(page).ready()


@pytest.fixture
def console(dashboard, stack, workspace):
    """A terminal that no other test has used."""
    dashboard.goto(f"{stack.url}/workspaces/{workspace['id']}/")
    Console(dashboard).ready()
    return new_terminal(dashboard, secrets.token_hex(3))


def sent_keys(page):
    keys = []
    page.on("websocket", lambda it: it.on("framesent", lambda data: isinstance(data, bytes) and keys.append(data)))
    return keys


def test_a_reload_types_nothing(console):
    console.type(r"printf '\033[6n\033[c'; sleep 0.5; echo asked$((1+1))")
    console.shows("asked2")
    console.page.keyboard.press("Control+u")
    keys = sent_keys(console.page)
    console.page.reload()
    console.ready().shows("asked2")
    console.type("echo ok$((1+1))")
    console.shows("ok2")
    assert b"".join(keys) == b"echo ok$((1+1))\r"


def test_vim_and_the_scrollback_under_it_survive_a_reload_at_another_size(console):
    page = console.page
    console.type("seq -f 'line %g of a text that is wide enough to be worth drawing' 9000 >/tmp/t; echo under$((1+1))")
    console.type("vi -u NONE -N /tmp/t")
    console.shows("line 1 of")
    page.locator(".console-pane:visible textarea").evaluate(
        "field => { for (let n = 0; n < 300; n++) field.dispatchEvent("
        "new KeyboardEvent('keydown', { key: 'PageDown', keyCode: 34 })) }"
    )
    console.type(":8800")
    console.shows("line 8800 of")
    page.set_viewport_size({"width": 1000, "height": 560})
    page.reload()
    console.shows("line 8800 of")

    def has_whole_lines_in_order():
        rows = console.screen.locator("> div").all_text_contents()[:-1]
        found = [re.fullmatch(r"line\s(\d+)\sof.*drawing\s*", row) for row in rows]
        return all(found) and len({int(line[1]) - at for at, line in enumerate(found)}) == 1

    eventually(has_whole_lines_in_order)
    console.type(":q")
    console.shows("under2")
    expect(console.screen).not_to_contain_text("line 8800 of")


def test_ctrl_c_ends_a_flood(console):
    console.type("yes flood")
    console.shows("floodflood")
    console.page.wait_for_timeout(2000)
    console.page.keyboard.press("Control+c")
    console.type("echo calm$((1+1))")
    console.shows("calm2")


def test_pasted_lines_wait_for_enter_and_a_long_paste_is_whole(console, team, workspace):
    console.paste("touch /tmp/one\ntouch /tmp/two\necho three$((1+1))\n")
    console.shows("echo three")
    assert run(team.api, workspace, "test -e /tmp/one")["exit_code"] == 1
    console.page.keyboard.press("Enter")
    console.shows("three2")

    text = "größe 世界 🙂\n" * 60_000
    # Linux holds back echo that finds no room, and may let a screenful out behind a program's next output.
    console.type("echo go$((1+1)); cat >/tmp/p; for _ in $(seq 20); do echo got$((1+1)); sleep 0.1; done")
    console.shows("go2")
    console.paste(text)
    console.page.keyboard.press("Control+d")
    console.shows("got2")
    assert team.api.get(f"/workspaces/{workspace['id']}/files", params={"path": "/tmp/p"}).content == text.encode()


def test_a_dropped_socket_comes_back_with_nothing_lost_or_repeated(console):
    page = console.page
    page.add_init_script(
        "window.WebSocket = class extends WebSocket { constructor(url) { super(url); window.lastSocket = this } }"
    )
    page.reload()
    console.ready().type("clear; for n in $(seq 15); do printf n$n.; sleep 0.1; done")
    console.shows("n2.")
    with page.expect_websocket():
        page.evaluate("lastSocket.close(3000)")
    console.shows("".join(f"n{number}." for number in range(1, 16)))
    assert console.screen.text_content().count("n1.") == 1


def test_tabs_search_colour_links_and_font_size(console):
    page = console.page
    first = page.locator(".console-tab [aria-current=true]").text_content()
    console.type(r"clear; printf '\033[38;2;1;200;3mneedle\033[0m needle http://127.0.0.1:9/x\n'")
    expect(console.screen.get_by_text("needle", exact=True)).to_have_css("color", "rgb(1, 200, 3)")
    console.screen.get_by_text("http://127").hover(force=True)
    expect(page.locator(".xterm-cursor-pointer")).to_be_visible()
    page.keyboard.press("Control+Shift+F")
    page.keyboard.type("needle")
    expect(page.locator(".console-search output")).to_have_text(re.compile("of 2"))
    page.keyboard.press("Escape")

    console.type('echo "wide=$(tput cols);"')
    page.get_by_role("button", name="Larger text").click()
    console.type('echo "narrow=$(tput cols);"')
    assert console.number_after("narrow=") < console.number_after("wide=")

    new_terminal(page, "other")
    expect(console.screen).not_to_contain_text("needle")
    page.get_by_role("button", name="Close other").click()
    confirm(page)
    expect(page.get_by_role("button", name="other", exact=True)).to_have_count(0)
    page.get_by_role("button", name=first, exact=True).click()
    console.type("exit 3")
    expect(console.status).to_have_text("The shell exited with code 3.")
    page.get_by_role("button", name="Open again").click()
    console.ready()


def test_a_share_link_shows_the_terminal_to_someone_with_no_account(console, browser):
    page = console.page
    page.get_by_role("button", name="Share").click()
    page.get_by_role("button", name="Create link").click()
    with browser.new_context() as context:
        guest = Console(context.new_page())
        guest.page.goto(page.locator("#share-link").text_content())
        expect(guest.status).to_have_text("Watching")
        page.get_by_role("button", name="Done").click()
        console.type("echo seen$((1+1))")
        guest.shows("seen2")
        page.get_by_role("button", name="Share").click()
        page.get_by_role("button", name="Revoke").click()
        expect(guest.status).to_have_text("This link was revoked.")


def test_signing_out_elsewhere_ends_the_terminal_and_it_does_not_try_again(page, stack, team, workspace):
    sign_in(page, stack, team)
    page.route("**/head/", lambda route: route.fulfill(status=204))  # or the page itself would leave for the sign-in
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    page.goto(f"{stack.url}/workspaces/{workspace['id']}/")
    console = Console(page).ready()
    other = page.context.new_page()
    other.goto(stack.url)
    other.get_by_label("Account").click()
    other.get_by_role("button", name="Sign out").click()
    expect(console.status).to_have_text("You were signed out.")
    page.wait_for_timeout(1000)
    assert len(sockets) == 1
