"""A runtime that cannot be had is refused with the cause, and never swapped for a weaker one."""

from tests.support.api import ok, refusal

SET_AVAILABLE = """
    from workspaces.models import Host
    host = Host.objects.get()
    host.runtimes["gvisor"] |= {{"available": {}, "detail": {!r}}}
    host.save(update_fields=["runtimes"])
"""


def test_an_admin_can_forbid_a_weaker_isolation(api):
    ok(api.put("/admin/isolation-policy", json={"forbidden": ["container"]}))
    try:
        response = api.post("/workspaces", json={"runtime": "container"})
    finally:
        ok(api.put("/admin/isolation-policy", json={"forbidden": []}))

    assert refusal(response) == (403, "runtime_forbidden")
    assert "admin has forbidden container" in response.json()["message"]


def test_a_runtime_that_the_host_lacks_is_refused(stack, api):
    stack.python(SET_AVAILABLE.format(False, "runsc is not installed."))
    try:
        response = api.post("/workspaces", json={"runtime": "gvisor"})
    finally:
        stack.python(SET_AVAILABLE.format(True, ""))

    assert refusal(response) == (422, "runtime_unavailable")
    assert "runsc is not installed" in response.json()["message"]
