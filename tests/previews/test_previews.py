import random
import socket

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support import eventually


def at(link, path):
    return link["url"].replace("/?", f"{path}{'&' if '?' in path else '?'}")


def open_socket(site, url, **options):
    return connect(
        url.replace("http", "ws", 1), sock=socket.create_connection(("127.0.0.1", site.stack.port)), **options
    )


def test_a_signed_link_needs_nothing_else_and_wakes_the_workspace(site):
    link = site.share()
    assert site.ask("suspend")["state"] == "suspended"
    assert site.api.get(f"{site.route}/ports").json()["items"] == []
    assert site.api.get(site.route).json()["state"] == "suspended"

    assert "Hello from the guest" in site.request(link["url"]).text
    [port] = site.api.get(f"{site.route}/ports").json()["items"]
    assert (port["port"], port["addresses"], port["url"]) == (3000, ["127.0.0.1"], link["private_url"])


def test_a_preview_is_private(site, stranger):
    token = site.share()["token"]
    other_port = site.origin.replace("3000-", "3001-")
    assert site.request(f"{site.origin}/").status_code == 401
    assert site.request(f"{site.origin}/", {"Authorization": f"Bearer {stranger.api_key}"}).status_code == 404
    assert site.request(f"{site.origin}/?roost_token={token[:-2]}").json()["code"] == "invalid_link"
    assert site.request(f"{other_port}/?roost_token={token}").json()["code"] == "invalid_link"
    assert stranger.api.post(f"{site.route}/previews", json={"port": 3000}).status_code == 404
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(site, f"{site.origin}/socket")


def test_no_name_under_the_wildcard_serves_roost_itself(site):
    key = {"Authorization": f"Bearer {site.team.api_key}"}
    assert "Hello from the guest" in site.as_member("/api/v1/me").text
    assert site.request(f"http://other.localhost:{site.stack.port}/api/v1/me", key).status_code == 404


def test_the_guest_sees_its_own_credentials_and_none_of_roosts(site):
    link = site.share()
    headers = {
        "Cookie": f"a=1; roost_preview={link['token']}; roost_session=secret; b=2",
        "Authorization": f"Bearer {site.team.api_key}",
        "Roost-Preview-Token": link["token"],
        "Referer": link["url"],
    }
    seen = site.request(at(link, "/seen?q=a%20b"), headers)
    assert seen.json()["path"] == "/seen?q=a%20b"
    assert seen.json()["headers"]["Cookie"] == "a=1; b=2"
    assert not [secret for secret in (link["token"], site.team.api_key) if secret in seen.text]

    own = site.request(f"{site.origin}/seen", {"Roost-Preview-Token": link["token"], "Authorization": "Bearer own"})
    assert own.json()["headers"]["Authorization"] == "Bearer own"


def test_the_guest_sets_cookies_for_its_own_origin_only(site):
    assert site.as_member("/cookies").headers.get_list("set-cookie") == ["mine=1; Path=/"]


def test_the_cookie_serves_only_pages_of_the_same_workspace(site):
    cookie = site.request(site.share()["url"]).headers["set-cookie"].partition(";")[0]

    def status(origin):
        return site.request(f"{site.origin}/seen", {"Cookie": cookie, "Origin": origin}).status_code

    assert status(site.origin) == status(site.origin.replace("3000-", "5173-")) == 200
    assert status(site.origin.replace(site.id[:8], "00000000")) == status("null") == 403


def test_a_body_goes_up_and_comes_back_whole(site):
    body = random.Random(1).randbytes(5 * 2**20)
    assert site.as_member("/", method="POST", content=body).content == body


def test_a_reply_streams_until_its_link_expires(site):
    link = site.share(expires_in_s=4)
    with httpx.stream("GET", **site.dialled(at(link, "/events"))) as events:
        lines = events.iter_lines()
        assert next(lines) == "data: first"
        with pytest.raises(httpx.RemoteProtocolError):
            list(lines)
    assert site.request(link["url"]).status_code == 401


def test_revoking_a_link_closes_its_socket(site):
    link = site.share()
    assert link in site.api.get(f"{site.route}/previews").json()["items"]
    with open_socket(site, at(link, "/socket")) as connection:
        connection.send("é")
        assert connection.recv(30) == "echo é"
        site.api.delete(f"{site.route}/previews/{link['id']}").raise_for_status()
        with pytest.raises(ConnectionClosed, match="revoked"):
            connection.recv(30)
    assert site.request(link["url"]).status_code == 401


def test_a_link_ends_with_the_key_that_made_it(site):
    key = site.api.post("/keys", json={"name": "passing"}).raise_for_status().json()
    link = site.stack.client(key["token"]).post(f"{site.route}/previews", json={"port": 3000}).json()
    assert site.request(link["url"]).status_code == 200
    site.api.delete(f"/keys/{key['id']}").raise_for_status()
    assert site.request(link["url"]).status_code == 401


def test_a_port_that_fails_is_a_bad_gateway(site):
    closed = site.request(site.share(port=3001)["url"])
    assert (closed.status_code, closed.json()["code"]) == (502, "port_closed")
    assert site.as_member("/garbage").status_code == 502


@pytest.mark.parametrize("body", [{"port": 0}, {"port": 65536}, {}, {"port": 80, "expires_in_s": 10**9}])
def test_a_bad_link_is_refused(site, body):
    assert site.api.post(f"{site.route}/previews", json=body).status_code == 422


def test_a_stopped_workspace_stays_stopped_and_its_service_comes_back_with_it(site):
    site.ask("stop")
    assert site.as_member("/").json()["code"] == "not_running"
    assert site.api.get(f"{site.route}/services/web").json()["state"] == "off"
    site.ask("start")
    eventually(lambda: site.as_member("/").status_code == 200, 120)
