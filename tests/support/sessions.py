"""The dashboard without a browser."""

import contextlib

import httpx


@contextlib.contextmanager
def signed_in(stack, team):
    """A client with the team's user's session cookie, which also sends the CSRF token."""
    with httpx.Client(base_url=stack.url, timeout=120, trust_env=False) as client:
        client.get("/accounts/login/")
        client.headers["X-CSRFToken"] = client.cookies["roost_csrf"]
        response = client.post("/accounts/login/", data={"login": team.email, "password": team.password})
        assert response.status_code == 302, response.text
        client.headers["X-CSRFToken"] = client.cookies["roost_csrf"]
        yield client
