"""No route or socket gives one team, or a stranger, anything of another's. New ones are found and tried too."""

import re
import uuid
from collections import defaultdict

import httpx
import pytest

from gateways.daytona.urls import api as daytona
from tests.support import routes, temporary_workspace
from tests.support.routes import MARK
from tests.support.sessions import signed_in
from tests.terminals.client import bearer, is_refused

FOR_ANYONE = re.compile(r"/(healthz|readyz|accounts/.*|admin/login/|api/v1/(docs|openapi\.json|))?")
BY_SECRET_LINK = re.compile(r"/(signin|join|shared|ws/shares)/.*")
FOR_ADMINS = re.compile(r"(/api/v1)?/admin/.*|/metrics")
MAKE_THE_CALLERS_OWN = {"PUT /api/v1/images/{name}"}

VALID = {"url": "http://127.0.0.1/repository", "host": "example.com", "email": "a@example.com", "by": "workspace"}
"""Values for required fields that not just any word satisfies. Only a valid request shows that the team is checked."""
VALID_FORM = {"role": "viewer", "host": VALID["host"], "port": 8000}


@pytest.fixture(scope="module")
def things(stack, owner):
    """The owner's. Its workspace sleeps, so that any use of it would show as a wake."""
    with temporary_workspace(owner.api, name=f"{MARK}-workspace", labels={MARK: MARK}) as workspace:
        things = routes.furnish(stack, owner, workspace)
        owner.api.post(f"/workspaces/{workspace['id']}/suspend")
        before = traces(owner)
        yield things
        assert traces(owner) == before


@pytest.fixture(scope="module")
def owner(new_team):
    return new_team()


@pytest.fixture(scope="module")
def outsider(new_team):
    return new_team()


@pytest.fixture(scope="module")
def mixed(things, outsider):
    """The owner's things, asked for under a workspace that the outsider does have."""
    with temporary_workspace(outsider.api) as workspace:
        yield things | {"workspaces": workspace["id"]}


@pytest.fixture(scope="module")
def outsider_pages(stack, outsider):
    with signed_in(stack, outsider) as client:
        yield client


def traces(team):
    return team.api.get("/team/audit").json(), team.api.get(f"/workspaces/{MARK}-workspace/events").json()


def is_id(value):
    return re.fullmatch("[0-9a-f-]{36}", str(value))


def for_teams(found):
    others = (FOR_ANYONE, BY_SECRET_LINK, FOR_ADMINS)
    return [route for route in found if not any(kind.fullmatch(route.pattern) for kind in others)]


def naming_something(found):
    return [route for route in for_teams(found) if route.kinds and str(route) not in MAKE_THE_CALLERS_OWN]


def naming_a_part(found, things):
    """Those that name a workspace, and then something else that has an id of its own."""
    named = (route for route in naming_something(found) if route.kinds[0] == "workspaces" and route.kinds[1:])
    return [route for route in named if is_id(things.get(route.kinds[-1]))]


def example(schema, name, components):
    """The least that a JSON schema accepts."""
    schema = schema.get("anyOf", schema.get("allOf", [schema]))[0]
    schema = components.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if name in VALID:
        return VALID[name]
    if schema.get("format") == "uuid":
        return str(uuid.uuid4())
    if schema.get("format") == "date-time":
        return "2026-01-01T00:00:00Z"
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {key: example(schema["properties"][key], key, components) for key in schema.get("required", ())}
    if schema.get("type") == "array":
        return [example(schema["items"], name, components)]
    return {"integer": 1, "number": 1, "boolean": False}.get(schema.get("type"), "word")


@pytest.fixture(scope="module")
def call(stack):
    def call(client, route, path=None, **query):
        """With no path, it makes up the ids."""
        components = route.operation["components"]
        required = {"query": query, "path": {}, "header": {}}
        for each in route.operation["parameters"]:
            if each["required"]:
                required[each["in"]][each["name"]] = example(each["schema"], each["name"], components)
        path = path or route.pattern.format(**required["path"])
        body = route.operation.get("requestBody", {}).get("content", {}).get("application/json")
        json = body and example(body["schema"], "", components)
        with client.stream(route.method, stack.url + path, params=query, json=json) as response:
            if response.is_success and "stream" in response.headers.get("Content-Type", ""):
                return httpx.Response(response.status_code)  # it would never end
            response.read()
            return response

    return call


def visits(client, path):
    return [client.get(path), *(client.request(method, path, data=VALID_FORM) for method in ("POST", "PUT"))]


def leaks(response, things):
    ids = (str(value) for value in things.values() if is_id(value))
    return [secret for secret in (MARK, *ids) if secret in response.text.lower()]


def test_the_owner_does_see_what_the_outsider_must_not(stack, owner, things, call):
    with signed_in(stack, owner) as client:
        for route in naming_something(routes.pages()):
            if len(route.kinds) == 1 and route.pattern.endswith("}/"):
                assert client.get(route.path(things)).status_code == 200, route
        assert leaks(client.get("/workspaces/"), things)
    listed = [route for route in for_teams(routes.operations()) if route.method == "GET" and not route.kinds]
    seen = {secret for route in listed for secret in leaks(call(owner.api, route), things)}
    assert seen >= {things[kind] for kind in ("workspaces", "volumes", "keys", "budgets", "invoices", "members")}


def test_the_api_does_not_know_another_teams_ids(outsider, things, mixed, call):
    operations = routes.operations()
    asked = [(route, things) for route in naming_something(operations)]
    asked += [(route, things | {"workspaces": f"{MARK}-workspace"}) for route, _ in asked if route.method == "GET"]
    asked += [(route, mixed) for route in naming_a_part(operations, things)]
    answers = [(route, call(outsider.api, route, route.path(ids))) for route, ids in asked]
    wrong = [(route, it) for route, it in answers if it.status_code != 404 or it.json()["code"] != "not_found"]
    assert [f"{route}: {answer.status_code} {answer.text[:200]}" for route, answer in wrong] == []


def test_the_pages_do_not_know_another_teams_ids(outsider_pages, things, mixed):
    asked = [(route, things) for route in naming_something(routes.pages())]
    asked += [(route, mixed) for route in naming_a_part(routes.pages(), things)]
    statuses = {
        route.path(ids): {answer.status_code for answer in visits(outsider_pages, route.path(ids))} - {405}
        for route, ids in asked
    }
    assert {path: found for path, found in statuses.items() if found != {404}} == {}


def test_no_list_or_page_shows_anything_of_another_team(owner, outsider, outsider_pages, things, call):
    narrowed = {"workspace": things["workspaces"], "key": things["keys"], "team": owner.team_id}
    for route in for_teams(routes.operations()):
        if route.method == "GET" and not route.kinds:
            assert not leaks(call(outsider.api, route), things), route
            for name, value in narrowed.items():
                answer = call(outsider.api, route, **{name: value})
                assert set(leaks(answer, things)) <= {value}, route
    for route in for_teams(routes.pages()):
        if not route.kinds:
            assert not leaks(outsider_pages.get(route.pattern), things), route


def test_ids_in_bodies_are_checked_too(owner, outsider, outsider_pages, things):
    for path, body in [
        ("/workspaces", {"volumes": [{"volume": things["volumes"]}]}),
        ("/workspaces", {"network": {"secrets": [things["secrets"]]}}),
        ("/workspaces", {"snapshot": things["snapshots"]}),
        ("/keys", {"name": "theirs", "workspace_id": things["workspaces"]}),
        ("/budgets", {"amount": "1", "key_id": things["keys"]}),
    ]:
        assert outsider.api.post(path, json=body).status_code in (404, 422), body
    outsider_pages.post("/team/switch/", data={"team": owner.team_id})
    assert not leaks(outsider_pages.get("/workspaces/"), things)


def test_sockets_refuse_outsiders_and_strangers(stack, owner, outsider, outsider_pages, things):
    cookie = {"Cookie": f"roost_session={outsider_pages.cookies['roost_session']}", "Origin": stack.url}
    for route in routes.sockets():
        by_link = BY_SECRET_LINK.fullmatch(route.pattern)
        path = route.path(things)  # for a link this is the share's id, which is not its token
        for headers in ({}, bearer("roost_unknown"), bearer(outsider.api_key), cookie):
            assert is_refused(stack, path, headers), route
        assert by_link or not is_refused(stack, path, bearer(owner.api_key), wake="false"), route
    assert is_refused(stack, "/ws/nothing", bearer(owner.api_key))


def test_a_stranger_gets_nowhere(stack, things, call):
    with httpx.Client(base_url=stack.url, trust_env=False, timeout=60) as stranger:
        for route in routes.operations():
            assert call(stranger, route).status_code == 401, route
        stranger.get("/accounts/login/")
        stranger.headers["X-CSRFToken"] = stranger.cookies["roost_csrf"]
        for route in for_teams(routes.pages()):
            for answer in visits(stranger, route.path(things)):
                assert answer.status_code == 405 or "/accounts/login/" in answer.headers.get("Location", ""), route
        for route in routes.pages():
            if BY_SECRET_LINK.fullmatch(route.pattern):
                assert stranger.get(route.path({kind: uuid.uuid4() for kind in route.kinds})).status_code == 404, route


def test_daytonas_routes_refuse_outsiders_and_strangers(stack, outsider, things, call):
    ids = defaultdict(lambda: "1", things)  # the rest is looked up inside a sandbox
    found = [route for route in routes.operations(daytona) if route.pattern != "/daytona/config"]
    with httpx.Client(trust_env=False, timeout=60) as stranger:
        for route in found:
            path = route.path({kind: ids[kind] for kind in route.kinds})
            assert call(stranger, route, path).status_code == 401, route
            answer = call(outsider.api, route, path)
            if route.kinds:
                assert answer.status_code in (404, 501), f"{route}: {answer.text}"  # 501 is the same for everyone
            else:
                assert not leaks(answer, things), route


def test_an_owner_of_a_team_is_no_admin(outsider, outsider_pages, call):
    answers = [(route, call(outsider.api, route)) for route in routes.operations() if FOR_ADMINS.match(route.pattern)]
    assert [f"{route}: {answer.text[:200]}" for route, answer in answers if answer.status_code != 403] == []
    for route in routes.pages():
        if FOR_ADMINS.fullmatch(route.pattern) and not FOR_ANYONE.fullmatch(route.pattern):
            path = re.sub(r"\{\w+\}|[\^$]", "1", route.pattern)
            assert all(answer.status_code in (302, 401, 403, 404) for answer in visits(outsider_pages, path)), route
