"""The admin's sign-in link is printed only where no other account can read it."""

import os
import sys

from roost.host.console import make_output_private


def test_a_log_file_is_closed_to_other_accounts(tmp_path, monkeypatch):
    log = tmp_path / "roost.log"
    with log.open("w") as output:
        log.chmod(0o664)
        monkeypatch.setattr(sys, "stdout", output)
        assert make_output_private()
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_private_unless_it_leads_to_the_journal(monkeypatch):
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        assert make_output_private()
        monkeypatch.setenv("JOURNAL_STREAM", f"{os.fstat(writer).st_dev}:{os.fstat(writer).st_ino}")
        assert not make_output_private()
