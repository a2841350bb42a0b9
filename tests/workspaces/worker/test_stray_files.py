"""What the sweep of a host's store removes, and what it leaves for the admin."""

import os
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from uuid import uuid4

import pytest
from django.apps import apps
from django.urls import reverse
from django.utils import timezone

from accounts.models import AuditEntry
from machines import archive, store
from machines.errors import MachineError
from machines.images.job import PINS, jobs_folder
from machines.layout import Layout
from tests.billing.conftest import admin, browsing, installed, rest  # noqa: F401
from workspaces.models import Host, Image, ImageBuild, Snapshot, Spare, UnknownFile, Volume, Workspace
from workspaces.worker import archive_steps, images, stray_files, transfers

# ruff: noqa: F811

SIZE = {"cpu": 1, "memory_mib": 128, "disk_gib": 1}


@pytest.fixture
def layout(settings, tmp_path, monkeypatch):
    settings.LAYOUT = layout = Layout(tmp_path)
    for name in ("run", "store/machines", "store/volumes", "store/snapshots", "store/images"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr(transfers, "bucket", lambda: archive.bucket(str(tmp_path / "archive")))
    return layout


@pytest.fixture
def owned(admin, settings):
    return {"team": admin.team, "host": Host.objects.create(name=settings.ROOST_HOST_NAME, cpu=1, memory_mib=1)}


def stored(path):
    """Put 8 KiB there, last written in 1970."""
    if path.suffix != ".img":
        path.mkdir()
    (file := path / "root.img" if path.is_dir() else path).write_bytes(os.urandom(8192))
    os.utime(file, (0, 0))
    return path


def sweep():
    images.collect()
    stray_files.sweep()
    return {row.path for row in UnknownFile.objects.all()}


def test_unknown_files_are_listed_and_go_only_on_the_admins_word(layout, rest, owned, admin, browsing):
    paths = [stored(place(str(uuid4()))) for place in (layout.machine, layout.volume, layout.snapshot)]
    paths.append(stored(layout.image("uploaded-unknown")))
    assert sweep() == sweep() == set(map(str, paths))
    call = rest(admin)
    listed = {item["kind"]: item for item in call("get", "/admin/unknown-files").json()["items"]}
    assert listed.keys() == {"disk", "volume", "snapshot", "image"}
    assert {(item["size_bytes"], item["modified_at"][:4]) for item in listed.values()} == {(8192, "1970")}

    browsing(admin).post(reverse("admin:workspaces_unknownfile_do_delete", args=[listed.pop("disk")["id"]]), {"a": 1})
    assert len(sweep()) == 3 and [path.exists() for path in paths] == [False, True, True, True]
    for item in listed.values():
        assert call("delete", f"/admin/unknown-files/{item['id']}").status_code == 202
    assert not sweep() and not any(path.exists() for path in paths)
    assert AuditEntry.objects.filter(action="unknown_file.delete", actor=admin.user.email).count() == 4


def test_a_file_that_the_database_knows_again_is_spared_even_after_the_word(layout, owned):
    disk = stored(layout.machine(str(workspace_id := uuid4())))
    sweep()
    UnknownFile.objects.update(deleting=True)
    Workspace.objects.create(id=workspace_id, name="back", **SIZE, **owned)
    assert not sweep() and disk.exists()


def test_leftovers_go_by_themselves_and_roosts_own_files_are_not_listed(layout, owned):
    workspace = Workspace.objects.create(name="gone", state="deleted", **SIZE, **owned)
    volume = Volume.objects.create(name="gone", state="deleted", size_gib=1, **owned)
    snapshot = Snapshot.objects.create(state="deleted", volume=volume, **owned)
    ended, running = (ImageBuild.objects.create(state=state, **owned) for state in ("failed", "running"))
    spare = Spare.objects.create(host=owned["host"], slot=1)
    (pins := jobs_folder(layout) / str(running.id) / PINS).mkdir(parents=True)
    (pins / "built-stage").touch()
    leftovers = [layout.machine(str(workspace.id)), layout.volume(str(volume.id)), layout.snapshot(str(snapshot.id))]
    leftovers += [layout.machine(str(ended.id)), store.draft_of(layout.machine(str(uuid4())))]
    in_use = [layout.machine(str(spare.id)), layout.machine(str(running.id)), layout.image("built-stage")]
    for path in (*leftovers, *in_use):
        stored(path)

    stray_files.sweep()
    assert not UnknownFile.objects.exists()
    assert [path for path in (*leftovers, *in_use) if path.exists()] == in_use
    in_use[1].rename(layout.store / "its-guest-has-ended")
    assert not sweep() and not layout.image("built-stage").exists()  # its job has died, and nothing needs it


def test_an_older_dump_costs_no_disk_that_has_since_come_to_this_host(layout, owned):
    archived = Workspace.objects.create(name="a", state="archived", in_archive=True, runtime="gvisor", **SIZE, **owned)
    far = owned | {"host": Host.objects.create(name="far", cpu=1, memory_mib=1)}
    moved = Volume.objects.create(name="v", state="ready", size_gib=1, **far)
    disk, volume = stored(layout.machine(str(archived.id))), stored(layout.volume(str(moved.id)))
    with pytest.raises(MachineError, match="archive store has no"):
        archive_steps.unarchive(archived)
    assert sweep() == {str(disk), str(volume)}
    archive.save(transfers.bucket(), archived.archive_key, disk)
    assert sweep() == {str(volume)} and not disk.exists()


def test_a_disk_that_is_newer_than_a_restored_archive_is_set_aside(layout, owned):
    """As on a joined host that woke the workspace after the backup was made."""
    archived = Workspace.objects.create(name="a", state="archived", in_archive=True, runtime="gvisor", **SIZE, **owned)
    Workspace.objects.update(moved_at=timezone.now() - timedelta(days=1))
    archive.save(transfers.bucket(), archived.archive_key, disk := stored(layout.machine(str(archived.id))))
    (disk / "root.img").write_text("newer work")
    sweep()
    [kept] = sweep()
    assert Path(kept, "root.img").read_text() == "newer work" and not disk.exists()


def test_images_from_before_the_upgrade_are_freed_when_they_are_deleted(layout, owned):
    Image.objects.create(name="old", key="built-old", needs=["built-old", "uploaded-base", "step-1"], **owned)
    folders = [stored(layout.image(key)) for key in ("built-old", "uploaded-base")]
    import_module("workspaces.migrations.0011_unknown_files").record_image_keys(apps, None)
    assert not sweep() and all(folder.exists() for folder in folders)
    Image.objects.all().delete()
    assert not sweep() and not any(folder.exists() for folder in folders)
