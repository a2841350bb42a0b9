"""The data folder and the socket folder: who owns what."""

from pathlib import Path

from machines.layout import Layout
from roost.host import users


def pid_folder(layout: Layout) -> Path:
    return layout.data_dir / "run"


def restore_marker(layout: Layout) -> Path:
    """A file that exists from the start of `roost restore` until it has succeeded."""
    return layout.data_dir / "restoring"


def prepare(layout: Layout) -> None:
    users.ensure()
    layout.data_dir.mkdir(parents=True, exist_ok=True)
    layout.data_dir.chmod(layout.data_dir.stat().st_mode | 0o011)  # each account passes through to its own folder
    users.folder(layout.logs, users.ROOT, 0o700)
    users.folder(layout.secrets, users.ROOT, 0o700)
    users.folder(layout.uploads, users.WEB, 0o700)
    users.folder(pid_folder(layout), users.ROOT, 0o755)
    users.folder(layout.sockets.parent, users.ROOT, 0o755)
    users.folder(layout.sockets, users.ROOT, 0o751)
    users.folder(layout.relay_socket.parent, users.RELAY, 0o750)
    users.folder(layout.egress, users.EGRESS, 0o750)
    users.folder(layout.sockets / "guests", users.ROOT, 0o751)
