from workspaces.models.commands import CommandRecord
from workspaces.models.hosts import Host
from workspaces.models.images import Image, ImageBuild, ImageBuildOutput, Upload, UploadChunk
from workspaces.models.setups import Dotfiles, Setup
from workspaces.models.volumes import Attachment, Volume
from workspaces.models.workspaces import Event, KeepAwake, Workspace

__all__ = [
    "Attachment",
    "CommandRecord",
    "Dotfiles",
    "Event",
    "Host",
    "Image",
    "ImageBuild",
    "ImageBuildOutput",
    "KeepAwake",
    "Setup",
    "Upload",
    "UploadChunk",
    "Volume",
    "Workspace",
]
