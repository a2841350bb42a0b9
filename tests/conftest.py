"""Fixtures for every suite. The databases, the guests and the browser are all real."""

import os
import secrets
from unittest import mock

import django
import pytest

from roost.host import databases, folders
from roost.host.supervisor import Supervisor
from tests.support import scratch

LAYOUT = scratch.new_layout()
"""For the Django inside the test process. A stack has a data folder and databases of its own."""


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the slow tests, and every runtime")


def pytest_configure():
    environment = {
        "DJANGO_SETTINGS_MODULE": "roost.settings",
        "ROOST_DATA_DIR": str(LAYOUT.data_dir),
        "ROOST_SECRET_KEY": secrets.token_hex(32),
        "DATABASE_URL": databases.postgres_url(LAYOUT),
        "REDIS_URL": databases.redis_url(LAYOUT),
    }
    with mock.patch.dict(os.environ, environment):
        django.setup()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_generate_tests(metafunc):
    named = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "runtime" in metafunc.fixturenames and not any("runtime" in names for names in named):
        every = metafunc.config.getoption("--all") or metafunc.definition.path.parent.name == "runtimes"
        metafunc.parametrize("runtime", ["container", "gvisor", "microvm"] if every else ["container"], scope="session")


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
