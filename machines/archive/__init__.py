"""The archive store: where disks go when no host holds them, and the way from one host to another."""

from machines.archive.buckets import ArchiveError, Bucket, Folder, bucket
from machines.archive.objects import exists, load, load_file, remove, save

__all__ = ["ArchiveError", "Bucket", "Folder", "bucket", "exists", "load", "load_file", "remove", "save"]
