from workspaces.models.backups import BackupRun
from workspaces.models.commands import CommandRecord, UsedKey
from workspaces.models.copies import Copy
from workspaces.models.create_keys import CreateKey
from workspaces.models.hosts import Host, JoinToken
from workspaces.models.images import Image, ImageBuild, ImageBuildOutput, ImageKey, Upload
from workspaces.models.pools import Pool, Spare
from workspaces.models.setups import Dotfiles, Setup
from workspaces.models.snapshots import Snapshot
from workspaces.models.unknown_files import UnknownFile
from workspaces.models.volumes import Attachment, Volume
from workspaces.models.workspaces import Event, KeepAwake, Workspace

__all__ = [
    "Attachment",
    "BackupRun",
    "CommandRecord",
    "Copy",
    "CreateKey",
    "Dotfiles",
    "Event",
    "Host",
    "Image",
    "ImageBuild",
    "ImageBuildOutput",
    "ImageKey",
    "JoinToken",
    "KeepAwake",
    "Pool",
    "Setup",
    "Snapshot",
    "Spare",
    "UnknownFile",
    "Upload",
    "UsedKey",
    "Volume",
    "Workspace",
]
