import json
import random

import pytest

from machines import archive
from machines.archive.objects import CHUNK_BYTES


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def bucket(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return archive.bucket(str(tmp_path / "archive"))
    for name, value in request.getfixturevalue("s3").items():
        monkeypatch.setenv(name, value)
    return archive.bucket(f"s3://roost/{tmp_path.name}")


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "empty").touch()
    with (folder / "root.img").open("wb") as disk:
        for offset in (0, CHUNK_BYTES - 5, 7 * CHUNK_BYTES + 12345):
            disk.seek(offset)
            disk.write(random.Random(offset).randbytes(100_000))
        disk.truncate(9 * CHUNK_BYTES + 1)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_folder_comes_back_the_same_and_sparse(bucket, source, tmp_path):
    archive.save(bucket, "workspaces/a", source)
    archive.load(bucket, "workspaces/a", tmp_path / "back")
    assert contents(tmp_path / "back") == contents(source)
    assert (tmp_path / "back/root.img").stat().st_blocks * 512 < 2**20
    archive.remove(bucket, "workspaces/a")
    assert bucket.names("workspaces/a") == []


def test_saving_again_keeps_nothing_of_the_old_content(bucket, source, tmp_path):
    archive.save(bucket, "volumes/a", source / "root.img")
    (source / "root.img").write_bytes(b"new")
    archive.save(bucket, "volumes/a", source / "root.img")
    archive.load(bucket, "volumes/a", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == b"new"
    assert len(bucket.names("volumes/a")) == 2


@pytest.mark.parametrize("damage", ["missing", "garbled", "swapped"])
def test_a_damaged_chunk_is_named_and_leaves_no_file(bucket, source, tmp_path, damage):
    archive.save(bucket, "workspaces/a", source)
    first, second, *_ = (f"workspaces/a/{name}" for name in bucket.names("workspaces/a") if "." not in name)
    if damage == "missing":
        bucket.delete(first)
    else:
        bucket.put(first, bucket.get(second) if damage == "swapped" else b"junk")
    with pytest.raises(archive.ArchiveError, match=f"damaged: {first}"):
        archive.load(bucket, "workspaces/a", tmp_path / "back")
    assert not list(tmp_path.glob("*back*"))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"format": 99}, "has format 99"), ({"files": {"../outside": {"size_bytes": 1, "chunks": []}}}, "damaged")],
)
def test_a_strange_manifest_is_refused(bucket, source, tmp_path, change, complaint):
    archive.save(bucket, "workspaces/a", source)
    manifest = json.loads(bucket.get("workspaces/a/manifest.json"))
    bucket.put("workspaces/a/manifest.json", json.dumps(manifest | change).encode())
    with pytest.raises(archive.ArchiveError, match=complaint):
        archive.load(bucket, "workspaces/a", tmp_path / "back")


def test_an_unknown_kind_of_store_is_refused():
    with pytest.raises(archive.ArchiveError, match="ROOST_ARCHIVE_URL must be"):
        archive.bucket("archive")


def test_neither_saving_nor_loading_takes_the_last_of_a_disk(source, tmp_path):
    folder = str(tmp_path / "archive")
    with pytest.raises(archive.ArchiveError, match="No space left"):
        archive.save(archive.bucket(folder, leaves_bytes=2**60), "key", source)
    archive.save(archive.bucket(folder), "key", source)
    with pytest.raises(archive.ArchiveError, match="no room"):
        archive.load(archive.bucket(folder), "key", tmp_path / "target", has_room=lambda: False)
    assert not (tmp_path / "target").exists()
