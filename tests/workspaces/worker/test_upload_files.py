"""Where uploads are kept, what they count toward, and how they go."""

import asyncio
import hashlib
import os
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from billing import quota
from billing.models import Account
from common.errors import Conflict
from machines.images.errors import ImageError
from workspaces.images import uploads
from workspaces.models import Upload
from workspaces.worker import upload_files

MIB = 2**20
BLOCK = os.urandom(MIB)


def send(caller, size_mib):
    async def chunks():
        for _ in range(size_mib):
            yield BLOCK

    return asyncio.run(uploads.receive(caller, chunks()))


def fetched(upload_id, tmp_path):
    upload_files.fetch(upload_id, tmp_path / "copy", lambda: None)
    return (tmp_path / "copy").read_bytes()


def held_mib(caller):
    return quota.in_use(caller.team.id)["upload_mib"]


def database_bytes():
    with connection.cursor() as cursor:
        return cursor.execute("SELECT pg_database_size(current_database())").fetchone()[0]


def test_an_upload_stays_out_of_the_database_and_is_gone_once_deleted(noisy, tmp_path):
    before = database_bytes()
    upload = send(noisy, 21)
    assert database_bytes() - before < MIB
    assert (fetched(upload.id, tmp_path), upload.sha256) == (BLOCK * 21, hashlib.sha256(BLOCK * 21).hexdigest())
    assert held_mib(noisy) == 21

    uploads.delete(upload)
    upload_files.remove(upload.id)
    assert held_mib(noisy) == 0 and not settings.LAYOUT.upload(str(upload.id)).exists()
    with pytest.raises(ImageError, match="deleted"):
        fetched(upload.id, tmp_path)


def test_an_upload_over_the_quota_is_refused_and_holds_nothing(noisy, quiet):
    Account.objects.update(overrides={"upload_mib": 8})
    send(noisy, 5)
    with pytest.raises(Conflict) as refused:
        send(noisy, 5)
    assert (refused.value.code, refused.value.details["quota"]) == ("quota_exceeded", "upload_mib")
    assert (held_mib(noisy), Upload.objects.count()) == (5, 1)
    assert send(quiet, 8).size_bytes == 8 * MIB


def test_tidying_drops_what_has_expired_or_lost_its_other_half(noisy):
    kept, old, fileless, rowless = (send(noisy, 1) for _ in range(4))
    Upload.objects.filter(pk=old.pk).update(created_at=timezone.now() - timedelta(hours=25))
    settings.LAYOUT.upload(str(fileless.id)).unlink()
    uploads.delete(rowless)
    for file in settings.LAYOUT.uploads.iterdir():
        os.utime(file, (0, 0))
    upload_files.tidy()
    assert (list(Upload.objects.all()), held_mib(noisy)) == ([kept], 1)
    assert list(settings.LAYOUT.uploads.iterdir()) == [settings.LAYOUT.upload(str(kept.id))]


def test_an_upload_that_a_crash_cut_off_gives_its_quota_back(noisy):
    arriving, cut_off = send(noisy, 1), send(noisy, 2)
    Upload.objects.update(sha256="", created_at=timezone.now() - timedelta(hours=2))
    os.utime(settings.LAYOUT.upload(str(cut_off.id)), (0, 0))
    upload_files.tidy()
    assert (list(Upload.objects.all()), held_mib(noisy)) == ([arriving], 1)


def test_uploads_that_were_stored_in_the_database_become_files(noisy, here, tmp_path):
    executor = MigrationExecutor(connection)
    latest = executor.loader.graph.leaf_nodes()
    before = executor.migrate([("workspaces", "0013_used_keys")]).apps
    try:
        rows, owner = before.get_model("workspaces", "Upload").objects, {"team_id": noisy.team.id, "host_id": here.id}
        whole = rows.create(size_bytes=MIB + 4, sha256="known", **owner)
        for data in (BLOCK, b"tail"):
            whole.chunks.create(data=data)
        rows.create(**owner).chunks.create(data=b"cut off")
    finally:
        MigrationExecutor(connection).migrate(latest)
    assert (fetched(whole.id, tmp_path), held_mib(noisy), Upload.objects.count()) == (BLOCK + b"tail", 2, 1)
