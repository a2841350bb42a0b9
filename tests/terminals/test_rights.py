"""Who may watch, who may type, and for how long."""

from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.sessions import signed_in
from tests.terminals.client import bearer, is_refused


@pytest.fixture
def new_key(api):
    return lambda **body: api.post("/keys", json={"name": "terminal", **body}).json()


@pytest.fixture
def share(api, workspace, name):
    def share(api=api, **body):
        made = api.post(f"/workspaces/{workspace['id']}/shares", json={"terminal": name, **body}).json()
        return made | {"socket": "/ws/shares/" + urlsplit(made["url"]).path.split("/")[2]}

    return share


def only_watches(watcher, shell):
    watcher.notice("attached")
    watcher.type("X=typed\n")
    watcher.tell(type="resize", cols=20, rows=5)
    watcher.tell(type="ping")
    watcher.notice("pong")
    shell.type("sleep 0.2; echo x${X}x $(stty size)\n")
    watcher.shows("xx 30 100")


def test_a_key_that_only_reads_can_only_watch(api, workspace, shell, attach, new_key):
    key = new_key(scopes=["read"])["token"]
    only_watches(attach(key=key, cols=20, rows=5), shell)
    assert attach(key=key, name="another").ending()[0] == 4404
    api.post(f"/workspaces/{workspace['id']}/suspend")
    attach(key=key).notice("waiting", state="suspended")


def test_a_key_for_one_workspace_opens_no_other(stack, workspace, make_workspace, new_key):
    other = make_workspace()
    headers = bearer(new_key(workspace_id=other["id"])["token"])
    assert is_refused(stack, f"/ws/workspaces/{workspace['id']}/terminals/main", headers)
    assert not is_refused(stack, f"/ws/workspaces/{other['name']}/terminals/main", headers)


def test_revoking_a_key_closes_its_terminal_and_its_links(stack, api, attach, connect, new_key, share):
    key = new_key()
    shell = attach(key=key["token"])
    shell.run("true")
    with stack.client(key["token"]) as keyed:
        link = share(keyed)
    guest = connect(link["socket"])
    api.delete(f"/keys/{key['id']}")
    assert shell.ending() == guest.ending() == (4401, "This API key was revoked.")
    assert is_refused(stack, link["socket"], {})


def test_a_cookie_works_from_our_origin_until_the_sign_in_or_the_membership_ends(
    stack, new_team, make_workspace, connect
):
    team = new_team()
    path = f"/ws/workspaces/{make_workspace(team.api)['id']}/terminals/main"
    with signed_in(stack, team) as first, signed_in(stack, team) as second:
        cookies = [{"Cookie": f"roost_session={client.cookies['roost_session']}"} for client in (first, second)]
        for origin in ({}, {"Origin": "null"}, {"Origin": f"http://127.0.0.1:{stack.port + 1}"}):
            assert is_refused(stack, path, cookies[0] | origin)
        leaving, staying = (connect(path, cookie | {"Origin": stack.url}) for cookie in cookies)
        first.post("/accounts/logout/")
    assert leaving.ending() == (4401, "You were signed out.")
    staying.run("true")
    stack.python(f"from accounts.models import Membership; Membership.objects.filter(team={team.team_id!r}).delete()")
    assert staying.ending() == (4401, "You are no longer in this team.")


def test_a_read_only_link_only_watches_until_it_is_revoked(stack, api, workspace, shell, connect, share):
    link = share()
    watcher = connect(link["socket"], cols=20, rows=5, name="main", read_only="false")
    only_watches(watcher, shell)
    listed = api.get(f"/workspaces/{workspace['id']}/shares").json()["items"][0]
    assert listed["id"] == link["id"] and "url" not in listed
    assert api.delete(f"/workspaces/{workspace['id']}/shares/{link['id']}").status_code == 204
    assert watcher.ending() == (4401, "This link was revoked.")
    assert is_refused(stack, link["socket"], {})
    assert httpx.get(link["url"], trust_env=False).status_code == 404


def test_a_writable_link_types_but_opens_no_new_shell(shell, connect, share):
    link = share(writable=True)
    connect(link["socket"]).type("exit 3\n")
    assert shell.notice("exit")["code"] == 3
    assert connect(link["socket"], create="true").ending()[0] == 4404


def test_a_link_shows_no_later_terminal_of_the_same_name(stack, shell, attach, connect, share):
    link, from_before_the_upgrade = share(writable=True), share()
    stack.python(f"""
        from terminals.models import Share
        Share.objects.filter(pk="{from_before_the_upgrade["id"]}").update(shell_id="")
    """)
    connect(from_before_the_upgrade["socket"]).notice("attached")
    shell.type("exit\n")
    shell.notice("exit")
    later = attach(cols=100, rows=30)
    later.shows("$ ")
    for each in (link, from_before_the_upgrade):
        visitor = connect(each["socket"], cols=20, rows=5)
        assert visitor.ending() == (4404, "The terminal that this link was made for has ended.")
    later.type("stty size\n")
    later.shows("30 100")


def test_a_link_that_comes_first_opens_its_terminal(attach, connect, share):
    watcher = connect(share()["socket"])
    watcher.notice("attached")
    attach().type("echo $((6 * 7))\n")
    watcher.shows("42")


def test_a_link_expires_under_its_viewer(stack, shell, connect, share):
    link = share(expires_in_s=4)
    assert connect(link["socket"]).ending() == (4401, "This link has expired.")
    assert is_refused(stack, link["socket"], {})
