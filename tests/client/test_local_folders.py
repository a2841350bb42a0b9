import io
import os
import tarfile

import pytest

from roost_client import local_files
from roost_client.local_folders import pack, unpack


def archive(*members):
    """Each member is a name, and for a link its type and target."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, *link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = link or (tarfile.REGTYPE, "")
            tar.addfile(member, io.BytesIO())
    return iter([data.getvalue()])


def test_a_folder_keeps_its_modes_times_and_links(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "closed").mkdir()
    (file := source / "closed" / ("long" * 50)).write_bytes(b"x" * 700_001)
    file.chmod(0o750)
    os.utime(file, (1000, 1000))
    (source / "closed").chmod(0o555)
    (source / "hard").hardlink_to(file)
    (source / "soft").symlink_to("/nowhere")
    os.mkfifo(source / "pipe")
    for _ in range(2):
        unpack(tmp_path / "copy", pack(source))
    copy = tmp_path / "copy" / file.relative_to(source)
    assert copy.read_bytes() == file.read_bytes() and copy.samefile(tmp_path / "copy/hard")
    assert (copy.stat().st_mode & 0o777, copy.stat().st_mtime, copy.parent.stat().st_mode & 0o777) == (
        0o750,
        1000,
        0o555,
    )
    assert str((tmp_path / "copy/soft").readlink()) == "/nowhere" and not (tmp_path / "copy/pipe").exists()


@pytest.mark.parametrize(
    "members",
    [
        [("../outside",)],
        [("{tmp}/outside",)],
        [("up", tarfile.SYMTYPE, ".."), ("up/outside",)],
        [("hard", tarfile.LNKTYPE, "../outside")],
        [("device", tarfile.CHRTYPE, "")],
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, members):
    (tmp_path / "outside").write_text("kept")
    with pytest.raises(OSError, match="archive"):
        unpack(tmp_path / "inside", archive(*[(name.format(tmp=tmp_path), *link) for name, *link in members]))
    assert (tmp_path / "outside").read_text() == "kept" and (tmp_path / "outside").stat().st_nlink == 1


def test_a_file_replaces_a_link_and_is_not_written_through_it(tmp_path):
    (tmp_path / "outside").write_text("kept")
    unpack(tmp_path / "inside", archive(("name", tarfile.SYMTYPE, "../outside"), ("name",)))
    assert (tmp_path / "outside").read_text() == "kept" and not (tmp_path / "inside/name").is_symlink()


@pytest.mark.parametrize("size_bytes", [0, 512, 700])
def test_a_cut_archive_is_an_error(tmp_path, size_bytes):
    with pytest.raises(OSError, match="damaged"):
        unpack(tmp_path, iter([next(archive(("one",), ("two",)))[:size_bytes]]))


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        local_files.replace(tmp_path / "pipe", [b""])
