import os

from guest.filesystem import system_files


def test_only_a_regular_file_has_content_and_no_more_than_the_limit(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "large").write_bytes(b"x" * (system_files.MAX_BYTES + 1))
    for path in (tmp_path / "pipe", tmp_path / "missing", tmp_path, "/dev/zero"):
        assert system_files.read(str(path)) == b""
    assert system_files.read(str(tmp_path / "large")) == b"x" * system_files.MAX_BYTES
