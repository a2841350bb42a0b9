"""Which data folders and databases Roost takes for a pair."""

import secrets
import uuid

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from accounts.models import Team
from machines import store
from machines.layout import Layout
from roost.host import databases, environment, installation
from roost.host.cluster import Membership
from roost.host.errors import HostError
from workspaces.models import Host, Workspace


def settings_for(name):
    url = databases.postgres_url(settings.LAYOUT).replace("///roost", f"///{name}")
    return {"DATABASE_URL": url, "ROOST_HOST_NAME": "local"}


def new_folder(path):
    layout = Layout(path)
    for folder in (layout.secrets, layout.machine(""), layout.volume("").parent, layout.snapshot("")):
        folder.mkdir(parents=True)
    return layout


def start(layout, database):
    installation.require_pair(layout, database)
    installation.bind(layout, database)


def tables(database):
    with psycopg.connect(database["DATABASE_URL"]) as other:
        return other.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()


def forget_id():
    connection.cursor().execute("DROP TABLE IF EXISTS roost_installation")


@pytest.fixture
def empty(transactional_db):
    name = f"empty_{secrets.token_hex(4)}"
    connection.cursor().execute(f"CREATE DATABASE {name}")
    yield settings_for(name)
    connection.cursor().execute(f"DROP DATABASE {name}")


@pytest.fixture
def used(transactional_db):
    """A database with a host and a workspace, and no id yet."""
    owned = {"team": Team.objects.create(name="t"), "host": Host.objects.create(name="local", cpu=1, memory_mib=1)}
    Workspace.objects.create(name="box", cpu=1, memory_mib=128, disk_gib=1, **owned)
    yield settings_for(connection.settings_dict["NAME"])
    forget_id()


@pytest.fixture
def folder(used, tmp_path):
    """The data folder of `used`, as a release without ids has left it."""
    layout = new_folder(tmp_path / "own")
    layout.machine(str(Workspace.objects.get().id)).mkdir()
    store.write_json(layout.store / "image-owner.json", {"host": str(Host.objects.get().id)})
    environment.client_file(layout).write_text("export ROOST_API_KEY=old\n")
    return layout


def test_an_empty_database_is_refused_untouched_before_and_after_the_folder_has_an_id(folder, used, empty):
    for _ in range(2):
        with pytest.raises(HostError, match=r"(?s)empty_.*the database is empty.*roost restore.*roost adopt"):
            start(folder, empty)
        assert tables(empty) == []
        start(folder, used)
    assert uuid.UUID(installation.id_file(folder).read_text().strip())


def test_a_folder_with_no_id_needs_evidence(folder, used):
    disk = folder.machine(str(Workspace.objects.get().id)).rename(folder.machine(str(uuid.uuid4())))
    with pytest.raises(HostError, match="knows none of the folder's disks"):
        start(folder, used)
    disk.rmdir()
    installation.require_pair(folder, used)
    store.write_json(folder.store / "image-owner.json", {"host": str(uuid.uuid4())})
    with pytest.raises(HostError, match="another Roost's"):
        start(folder, used)
    assert not installation.id_file(folder).exists()


def test_other_folders_are_refused_until_they_are_adopted(folder, used, empty, tmp_path):
    start(folder, used)
    other = new_folder(tmp_path / "other")
    with pytest.raises(HostError, match="the folder is new"):
        start(other, used)
    start(other, empty)
    environment.client_file(other).touch()
    for check in (start, installation.require_restored_pair):
        with pytest.raises(HostError, match="the folder is of the installation"):
            check(other, used)
    installation.adopt(other, used)
    start(other, used)
    assert not environment.client_file(other).exists()
    installation.adopt(folder, used)
    assert environment.client_file(folder).exists()


def test_a_dump_from_before_the_id_is_taken_back_and_a_wrong_host_name_is_not(folder, used):
    start(folder, used)
    first_id = installation.id_file(folder).read_text()
    forget_id()
    start(folder, used)
    assert installation.id_file(folder).read_text() == first_id
    with pytest.raises(HostError, match="Start with ROOST_HOST_NAME=local"):
        start(folder, used | {"ROOST_HOST_NAME": "typo"})


def test_a_joined_host_takes_only_a_database_that_knows_it(folder, used, empty, tmp_path):
    start(folder, used)
    joined, row = new_folder(tmp_path / "joined"), Host.objects.create(name="far", cpu=1, memory_mib=1, joined=True)
    Membership("", "", str(row.id), row.name, first={"id": "first"}).write(joined)
    with pytest.raises(HostError, match="never heard of this host"):
        start(joined, empty | {"ROOST_HOST_NAME": "far"})
    start(joined, used | {"ROOST_HOST_NAME": "far"})
    assert installation.id_file(joined).read_text() == installation.id_file(folder).read_text()
