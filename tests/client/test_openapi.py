"""Holds the SDK to the OpenAPI document.

Every public method is called with every argument that its types allow. A stand-in for the server compares each request
with the document and answers from it, and the types of the result are compared with that answer's schema.
"""

import collections.abc
import copy
import inspect
import json
import re
from datetime import UTC, datetime
from types import NoneType, UnionType
from typing import Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints, is_typeddict

import httpx
import pytest

from roost.api import api
from roost_client import Roost, models
from roost_client.local_files import LocalPath
from roost_client.sync.api import Handle, Routes

COVERED_TAGS = {
    "workspaces",
    "commands",
    "files",
    "git",
    "code",
    "snapshots",
    "volumes",
    "images",
    "previews",
    "terminals",
}
LEFT_TO_REQUEST = {
    "GET /runtimes",
    "GET /workspaces/{id}/activity",
    "GET /workspaces/{id}/metrics",
    "POST /workspaces/{id}/setup",
    *(f"{method} /workspaces/{{id}}/leases" for method in ("GET", "POST")),
    *(f"{method} /workspaces/{{id}}/leases/{{lease_id}}" for method in ("PUT", "DELETE")),
    "POST /image-builds",
    "GET /image-builds/{id}/log",  # the SDK streams it
    "POST /workspaces/{id}/exec/stream",  # the SDK starts a command and follows it, which can be resumed
}
UNUSED = {"wait", "encoding", "cursor", "limit_bytes", "compress", "archive"}
"""Parameters and fields of which the SDK may keep the default."""
NOT_REST = {"Terminals.attach", "Workspace.socket"}
JSON_TYPES = {str: "string", datetime: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
LAST_EVENT = {"type": "end", "text": "", "next_offset": 0, "ended": True}


class DocumentedServer:
    def __init__(self, document):
        self.schemas = document["components"]["schemas"]
        self.operations = {
            f"{method.upper()} {path.removeprefix('/api/v1')}": operation
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        }
        self.sent = {}
        self.entry_type = "file"

    def choices(self, schema):
        """The plain schemas that a schema allows."""
        if "$ref" in schema:
            return self.choices(self.schemas[schema["$ref"].rpartition("/")[2]])
        nested = schema.get("anyOf") or schema.get("allOf")
        return [choice for each in nested for choice in self.choices(each)] if nested else [schema]

    def offered(self, name):
        """The names of an operation's query parameters and body fields."""
        operation = self.operations[name]
        query = {each["name"] for each in operation["parameters"] if each["in"] == "query"}
        return query | set(self.choices(self.body_schema(operation) or {})[0].get("properties", {}))

    def body_schema(self, operation):
        return operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")

    def __call__(self, request):
        line = f"{request.method} {request.url.path.removeprefix('/api/v1')}"
        names = [name for name in self.operations if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", name), line)]
        assert len(names) == 1, f"no route for {line}"
        [name] = names
        operation, query = self.operations[name], set(request.url.params)
        parameters = operation["parameters"]
        required = {each["name"] for each in parameters if each["in"] == "query" and each["required"]}
        assert required <= query <= {each["name"] for each in parameters}, f"{name} has other parameters than {query}"
        honoured = any(each["name"] == "Idempotency-Key" for each in parameters)
        assert ("Idempotency-Key" in request.headers) == honoured, f"{name} differs in its Idempotency-Key"
        body = {}
        if kind := request.headers.get("Content-Type"):
            assert kind in operation["requestBody"]["content"], f"{name} takes no {kind}"
        if kind == "application/json":
            self.check_value(body := json.loads(request.content), self.body_schema(operation), name)
        self.sent.setdefault(name, set()).update(query, body)
        return self.reply(operation, waits=request.url.params.get("wait") != "false")

    def check_value(self, value, schema, where):
        kind = {**JSON_TYPES, list: "array", dict: "object"}[type(value)]
        fitting = [each for each in self.choices(schema) if each.get("type", kind) == kind]
        assert fitting, f"{where} takes no {kind}"
        [schema, *_] = fitting
        if kind == "array":
            self.check_value(value[0], schema["items"], where)
        elif "properties" in schema:
            assert set(schema.get("required", ())) <= set(value) <= set(schema["properties"]), (
                f"{where} has other fields"
            )
            for field, item in value.items():
                self.check_value(item, schema["properties"][field], f"{where} {field}")
        elif value != "any":
            assert value in schema.get("enum", [value]), f"{where} takes no {value!r}"

    def reply(self, operation, waits):
        status = (min if waits else max)(status for status in operation["responses"] if status != "default")
        content = operation["responses"][status].get("content", {})
        if "application/json" in content:
            return httpx.Response(int(status), json=self.example(content["application/json"]["schema"]))
        if "application/x-ndjson" in content:
            return httpx.Response(200, text=json.dumps(LAST_EVENT) + "\n")
        headers = {"Roost-Next-Offset": "0", "Roost-Total-Bytes": "0"}
        return httpx.Response(int(status), headers=headers, content=bytes(1024))  # also an empty tar

    def example(self, schema):
        """Each object also has a field that the SDK does not know, which holds its schema."""
        schema = self.choices(schema)[0]
        if "properties" in schema:
            fixed = {"next_cursor": None, "running": False, "state": "ready", "mode": "644", "type": self.entry_type}
            fields = schema["properties"].items()
            return {name: fixed[name] if name in fixed else self.example(each) for name, each in fields} | {
                "schema": schema
            }
        if schema.get("type") == "array":
            return [self.example(schema["items"])]
        text = "2026-01-01T00:00:00Z" if schema.get("format") == "date-time" else "any"
        return {"string": text, "integer": 1, "number": 0.5, "boolean": True, "object": {}}.get(schema.get("type"))

    def check_model(self, model):
        declared, documented = models.fields_of(type(model)), model.schema["properties"]
        assert set(declared) == set(documented), f"{type(model).__name__} differs in {set(declared) ^ set(documented)}"
        for name, hint in declared.items():
            kinds = {each.get("type") for each in self.choices(documented[name])}
            hints = get_args(hint) if isinstance(hint, UnionType) else [hint]
            ours = {JSON_TYPES.get(each) or ("array" if get_origin(each) is list else "object") for each in hints}
            assert ours == kinds, f"{type(model).__name__}.{name} is {kinds}"
            for inner in value if isinstance(value := getattr(model, name), list) else [value]:
                if isinstance(inner, models.Model):
                    self.check_model(inner)


def sample(hint, path):
    """A value of this type, with every optional part filled."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return path if set(get_args(LocalPath)) <= set(arguments) else sample(arguments[0], path)
    if origin is Unpack:
        return sample(arguments[0], path)
    if origin is Literal:
        return arguments[-1]
    if is_typeddict(hint):
        return {name: sample(each, path) for name, each in get_type_hints(hint).items()}
    if origin is collections.abc.Sequence:
        return [sample(arguments[0], path)]
    if origin is collections.abc.Mapping:
        return {"any": "any"}
    if origin is collections.abc.Callable:
        return lambda *_: None
    return {str: "any", int: 1, float: 0.5, bool: True, datetime: datetime.now(UTC), Any: "any"}[hint]


def exercise(server, thing, local_path, done):
    """Use each public member of an SDK object, and then of every object that those return."""
    if isinstance(thing, models.Model) and "schema" in thing.raw:
        server.check_model(thing)
    if not isinstance(thing, Handle | Routes) or type(thing) in done:
        return
    done.add(type(thing))
    for name, member in inspect.getmembers(type(thing)):
        if name.startswith("_") or f"{type(thing).__name__}.{name}" in NOT_REST:
            continue
        subject = copy.copy(thing)
        if isinstance(member, property):
            result = getattr(subject, name)
        else:
            hints = get_type_hints(member)
            values = {each: sample(hint, local_path) for each, hint in hints.items() if each != "return"}
            for each in [each for each in values if get_origin(hints[each]) is Unpack]:
                values |= values.pop(each)
            if name == "read_text":
                values["encoding"] = "utf-8"
            result = member(subject, **values)
        if name == "watch":  # which has no end
            result = next(result)
        for item in result if isinstance(result, list | collections.abc.Iterator) else [result]:
            exercise(server, item, local_path, done)


def hold(document, tmp_path):
    server = DocumentedServer(document)
    roost = Roost("http://127.0.0.1", "key", http=httpx.Client(transport=httpx.MockTransport(server), trust_env=False))
    (tmp_path / "file").touch()
    (tmp_path / "directory").mkdir()
    for server.entry_type in ("file", "directory"):
        done = set()
        for part in (roost.workspaces, roost.snapshots, roost.volumes, roost.images):
            exercise(server, part, tmp_path / server.entry_type, done)
    covered = {name for name, operation in server.operations.items() if COVERED_TAGS & set(operation["tags"])}
    assert covered - set(server.sent) == LEFT_TO_REQUEST, "The SDK lacks a route"
    lacking = {name: missing for name, sent in server.sent.items() if (missing := server.offered(name) - sent - UNUSED)}
    assert not lacking, f"The SDK cannot send {lacking}"


@pytest.fixture
def document():
    return json.loads(json.dumps(api.get_openapi_schema(path_prefix="/api/v1/"), default=str))


def test_the_sdk_agrees_with_the_document(document, tmp_path):
    hold(document, tmp_path)


def fields(document, schema):
    return document["components"]["schemas"][schema]["properties"]


def fork(document):
    return document["paths"]["/api/v1/workspaces/{id}/fork"]


@pytest.mark.parametrize(
    "complaint, change",
    [
        ("no route", lambda it: fork(it).update(put=fork(it).pop("post"))),
        ("lacks a route", lambda it: fork(it).update(put=fork(it)["post"])),
        ("Idempotency-Key", lambda it: fork(it)["post"]["parameters"].pop()),
        ("other parameters", lambda it: fork(it)["post"]["parameters"].clear()),
        ("other fields", lambda it: fields(it, "NetworkIn").pop("deny")),
        ("takes no integer", lambda it: fields(it, "WorkspaceIn").update(cpu={"type": "string"})),
        ("cannot send", lambda it: fields(it, "ExecIn").update(nice={"type": "integer"})),
        ("differs in", lambda it: fields(it, "AttachmentOut").pop("path")),
        ("differs in", lambda it: fields(it, "ExecResult").update(nice={"type": "integer"})),
        ("Entry.uid is", lambda it: fields(it, "Entry").update(uid={"type": "string"})),
    ],
)
def test_a_changed_document_is_noticed(document, tmp_path, complaint, change):
    change(document)
    with pytest.raises(AssertionError, match=complaint):
        hold(document, tmp_path)


def test_a_reply_from_a_newer_server_is_read():
    result = models.ExecResult({"stdout": "hi", "reason": "evicted", "gpu_seconds": 2})
    assert (result.stdout, result.reason, result.gpu_seconds) == ("hi", "evicted", 2)
