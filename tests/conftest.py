"""Fixtures for every suite. The databases, the guests and the browser are all real."""

import contextlib
import os
import secrets
import shutil
from unittest import mock

import django
import pytest

from machines.layout import Layout
from machines.runtimes.table import NAMES
from roost.host import databases, folders, services
from roost.host.programs import CODE
from roost.host.supervisor import Supervisor
from tests.support import scratch, temporary_workspace
from tests.support.stack import Stack

LAYOUT = scratch.new_layout()
"""For the Django inside the test process. A stack has a data folder and databases of its own."""
BY_RUNTIME = ("guest", "machines/runtimes", "workspaces/snapshots")
HEAVY = {"browser", "host", "image_stack", "own_stack", "stack", "world"}
"""The fixtures that `--quick` does without. A test that starts a Roost in another way has the mark `heavy`."""


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the slow tests, and every runtime")
    parser.addoption("--quick", action="store_true", help="run only the tests that start no guest and no browser")


def pytest_configure(config):
    if config.getoption("--quick"):
        Stack.start = lambda *_: pytest.fail("This test starts a Roost. Mark it `heavy`, and --quick leaves it out.")


def set_up_django():
    os.environ.setdefault("ROOST_CACHE_DIR", str(CODE / ".cache"))  # images are built once, not per stack
    settings = scratch.clean_environment() | {
        "DJANGO_SETTINGS_MODULE": "roost.settings",
        "ROOST_DATA_DIR": str(LAYOUT.data_dir),
        "ROOST_SECRET_KEY": secrets.token_hex(32),
        "DATABASE_URL": databases.postgres_url(LAYOUT),
        "REDIS_URL": databases.redis_url(LAYOUT),
    }
    with mock.patch.dict(os.environ, settings, clear=True):
        django.setup()


set_up_django()  # not in a hook: the conftest of a folder named on the command line is loaded before any runs


def pytest_itemcollected(item):
    """A folder's tests share costly fixtures, so one process runs them all, or all of one runtime."""
    runtime = item.callspec.params.get("runtime") if hasattr(item, "callspec") else None
    folder = item.path.parent.relative_to(CODE / "tests").as_posix()
    item.add_marker(pytest.mark.xdist_group(f"{folder}-{runtime}" if folder in BY_RUNTIME and runtime else folder))


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("--quick") and (HEAVY.intersection(item.fixturenames) or item.get_closest_marker("heavy")):
            return False
        return config.getoption("--all") or not item.get_closest_marker("slow")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_generate_tests(metafunc):
    named = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "runtime" in metafunc.fixturenames and not any("runtime" in names for names in named):
        every = metafunc.config.getoption("--all") or metafunc.definition.path.parent.name == "runtimes"
        metafunc.parametrize("runtime", sorted(NAMES) if every else ["container"], scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        used = getattr(item, "funcargs", {}).values()
        for layout in {
            value.layout if isinstance(value, Stack) else value for value in used if isinstance(value, Stack | Layout)
        }:
            report.sections.append((f"logs of {layout.data_dir}", scratch.log_tails(layout)))
    return report


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this just before it makes the test database, so only runs that need servers start them."""
    folders.prepare(LAYOUT)
    supervisor = Supervisor(LAYOUT)
    try:
        databases.start_postgres(LAYOUT, supervisor, "--fsync=off")
        databases.start_redis(LAYOUT, supervisor)
        yield
    finally:
        supervisor.stop_all()
        scratch.remove(LAYOUT)


@pytest.fixture(scope="session")
def host():
    """A `Layout` with a store, the artifacts and a running relay. No database, no Django."""
    from machines import artifacts, runtimes, store

    def destroy_machines():
        for machine in (layout.store / "machines").glob("[!.]*"):
            for name in runtimes.NAMES:
                runtimes.runtime(layout, name).destroy(machine.name)

    layout = scratch.new_layout()
    supervisor = Supervisor(layout)
    with contextlib.ExitStack() as undo:
        undo.callback(scratch.remove, layout)
        folders.prepare(layout)
        undo.callback(store.release, layout)
        store.ensure(layout)
        artifacts.ensure(layout, print)
        undo.callback(supervisor.stop_all)
        supervisor.start(services.relay(layout))
        supervisor.wait_until("relay", layout.relay_socket.exists)
        undo.callback(destroy_machines)
        yield layout


@pytest.fixture(scope="session")
def stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="session")
def api(stack):
    """A client on /api/v1, as the first admin."""
    with stack.client() as client:
        yield client


@pytest.fixture(scope="session")
def new_team(stack):
    """Makes a team in the stack, with one member in the given role."""
    return stack.new_team


@pytest.fixture
def make_workspace(api):
    """Makes workspaces that are deleted after the test."""
    admin = api
    with contextlib.ExitStack() as made:
        yield lambda api=None, **body: made.enter_context(temporary_workspace(api or admin, **body))


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so a module that uses this can have no async tests after it."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page in a browser profile of its own."""
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
