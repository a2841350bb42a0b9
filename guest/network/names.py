"""The resolver's files."""

from guest.filesystem import system_files
from guest.network import files

_MARK = b" # set by Roost"


def use_name_server(address: str) -> None:
    files.write("/etc/resolv.conf", f"nameserver {address}\n".encode())


def list_own_names(hostname: str) -> None:
    """Add localhost and the host name to /etc/hosts, which images leave to the runtime. The user's lines stay."""
    old = system_files.read("/etc/hosts")
    kept = [line for line in old.splitlines() if not line.endswith(_MARK)]
    known = {name for line in kept for name in line.partition(b"#")[0].split()[1:]}
    wanted = [(b"127.0.0.1", b"localhost"), (b"::1", b"localhost"), (b"127.0.1.1", hostname.encode())]
    # Padded, so that a change of name keeps the file's size.
    added = [b"%s %-63s%s" % (address, name, _MARK) for address, name in wanted if name and name not in known]
    files.update("/etc/hosts", old, b"\n".join([*kept, *added, b""]))
