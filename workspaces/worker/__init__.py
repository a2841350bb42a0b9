"""What a host's worker does, as root: the only part of this app that touches disks and guests."""
