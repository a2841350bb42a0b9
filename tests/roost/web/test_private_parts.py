"""Roost relies on undocumented parts of Django, asgiref, Daphne and Twisted. These tests fail when one moves."""

import ast
import inspect
import pkgutil
import re
import textwrap
import tomllib
from functools import cache
from importlib import import_module

import pytest
from packaging.requirements import Requirement

from roost.host.programs import CODE

PROJECT = tomllib.loads((CODE / "pyproject.toml").read_text())
LIBRARIES = ("asgiref", "daphne", "django", "twisted")
APPS = ("accounts", "billing", "common", "gateways", "networking", "previews", "roost", "terminals", "workspaces")
ALLOWED = ("roost.web.", "common.prepared.", "billing.forms.PlanForm")
DOCUMENTED = {"_default_manager", "_meta", "_state"}

METHODS = {
    "django.core.handlers.asgi:ASGIHandler": [
        "handle(scope, receive, send)",
        "create_request(scope, body_file)",
        "send_response(response, send)",
        "load_middleware(is_async)",
        "get_response_async(request)",
        "make_view_atomic(view)",
        "_get_response_async(request)",
    ],
    "django.forms:ModelForm": ["_post_clean()"],
    "django.db.backends.postgresql.base:DatabaseWrapper": [
        "get_new_connection(conn_params)",
        "get_connection_params()",
        "validate_no_broken_transaction()",
    ],
    "django.db.backends.postgresql.operations:DatabaseOperations": ["compose_sql(sql, params)"],
    "django.db.models.sql:Query": ["get_compiler(using, connection, elide_empty)"],
    "django.db.models.sql.compiler:SQLCompiler": [
        "as_sql(with_limits, with_col_aliases)",
        "get_converters(expressions)",
        "execute_sql(result_type, chunked_fetch, chunk_size)",
    ],
    "daphne.server:Server": [
        "create_application(protocol, scope)",
        "handle_reply(protocol, message)",
        "kill_all_applications()",
        "protocol_disconnected(protocol)",
    ],
    "daphne.http_protocol:WebRequest": [
        "basic_error(status, status_text, body)",
        "gotLength(length)",
        "handleContentChunk(data)",
        "handle_reply(message)",
        "requestReceived(command, path, version)",
    ],
    "daphne.http_protocol:HTTPFactory": ["log(request)"],
    "daphne.ws_protocol:WebSocketProtocol": [
        "connectionMade()",
        "consumeData()",
        "dropConnection(abort)",
        "handle_reply(message)",
        "onAutoPingTimeout()",
        "onPing(payload)",
        "processData()",
        "sendCloseFrame(code, reasonUtf8, isReply)",
        "serverSend(content, binary)",
    ],
    "twisted.web.http:HTTPChannel": [
        "_send100Continue()",
        "allHeadersReceived()",
        "connectionMade()",
        "forceAbortClient()",
        "lineLengthExceeded(line)",
        "rawDataReceived(data)",
        "requestDone(request)",
        "timeoutConnection()",
    ],
    "twisted.internet.tcp:Server": ["doWrite()", "loseWriteConnection()"],
}
"""What we call or override, with its parameters."""

ATTRIBUTES = {
    "asgiref.sync:SyncToAsync": "context_to_thread_executor thread_sensitive_context",
    "django.core.handlers.asgi:ASGIHandler": (
        "chunk_size _exception_middleware _middleware_chain _template_response_middleware _view_middleware"
    ),
    "django.http:HttpRequest": "_body",
    "django.http:StreamingHttpResponse": "_iterator _resource_closers",
    "django.db.backends.postgresql.base:DatabaseWrapper": "pool wrap_database_errors",
    "django.db.models:QuerySet": "_iterable_class _known_related_objects",
    "django.db.models.sql.compiler:SQLCompiler": "col_count select",
    "daphne.server:Server": "connections http_factory listening_addresses ws_factory",
    "daphne.http_protocol:WebRequest": "_response_started application_queue",
    "daphne.ws_protocol:WebSocketProtocol": "application_queue server state",
    "twisted.web.http:HTTPChannel": (
        "_abortingCall _command _handlingRequest _path _version "
        "MAX_LENGTH length persistent requestFactory requests totalHeadersSize"
    ),
    "twisted.internet.tcp:Server": "_writeDisconnecting bufferSize connected disconnecting",
}
"""What we read or set."""


def each(table):
    return [
        (path, part) for path, parts in table.items() for part in (parts.split() if isinstance(parts, str) else parts)
    ]


@cache
def members(cls):
    """The names that a class's own body defines, or uses on `self` or `super()`."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    except (OSError, TypeError):  # built in, or made at run time
        return set()
    [definition] = tree.body
    used = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    assigned = (target for node in definition.body if isinstance(node, ast.Assign) for target in node.targets)
    return (
        {node.attr for node in used if ast.unparse(node.value) in ("self", "super()")}
        | {node.name for node in definition.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        | {ast.unparse(target) for target in assigned}
    )


def has(cls, name):
    return hasattr(cls, name) or any(name in members(base) for base in cls.__mro__)


@pytest.fixture(scope="module")
def inherited_private_parts():
    """Each class of ours, with the private members of the libraries' classes that it uses or overrides."""
    found = {}
    for app in APPS:
        for _, name, _ in pkgutil.walk_packages(import_module(app).__path__, f"{app}."):
            if name.endswith("__main__") or ".migrations" in name:
                continue
            for _, cls in inspect.getmembers(import_module(name), inspect.isclass):
                bases = [base for base in cls.__mro__ if base.__module__.partition(".")[0] in LIBRARIES]
                if cls.__module__ == name and bases:
                    private = {part for part in members(cls) if re.match("_[^_]", part)} - DOCUMENTED
                    if parts := {part for part in private if any(has(base, part) for base in bases)}:
                        found[f"{name}.{cls.__name__}"] = parts
    return found


@pytest.mark.parametrize(("path", "signature"), each(METHODS))
def test_a_method_keeps_its_parameters(path, signature):
    name = signature.partition("(")[0]
    _, *parameters = inspect.signature(getattr(pkgutil.resolve_name(path), name)).parameters
    assert f"{name}({', '.join(parameters)})" == signature


@pytest.mark.parametrize(("path", "name"), each(ATTRIBUTES))
def test_an_attribute_is_still_there(path, name):
    assert has(pkgutil.resolve_name(path), name)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_library_has_an_upper_bound(library):
    [wanted] = [it for it in map(Requirement, PROJECT["project"]["dependencies"]) if it.name.lower() == library]
    assert any(bound.operator == "<" for bound in wanted.specifier)


def test_only_the_allowed_classes_inherit_private_parts(inherited_private_parts):
    """Ruff's rule SLF001 finds the other uses, but cannot see those through `self`."""
    assert {name: parts for name, parts in inherited_private_parts.items() if not name.startswith(ALLOWED)} == {}


def test_every_inherited_private_part_is_watched(inherited_private_parts):
    watched = {part.partition("(")[0] for _, part in each(METHODS) + each(ATTRIBUTES)}
    used = set().union(*inherited_private_parts.values())
    assert "_send100Continue" in used
    assert used - watched == set()


def test_only_the_web_server_imports_daphne_or_twisted():
    sources = (file for app in APPS for file in (CODE / app).rglob("*.py"))
    importing = [file for file in sources if re.search(r"^\s*(from|import) (daphne|twisted)\b", file.read_text(), re.M)]
    assert importing == [CODE / "roost/web/server.py"]
