from workspaces.models.commands import CommandRecord
from workspaces.models.hosts import Host
from workspaces.models.images import Image, ImageBuild, ImageBuildOutput, Upload, UploadChunk
from workspaces.models.volumes import Attachment, Volume
from workspaces.models.workspaces import Event, KeepAwake, Workspace

__all__ = [
    "Attachment",
    "CommandRecord",
    "Event",
    "Host",
    "Image",
    "ImageBuild",
    "ImageBuildOutput",
    "KeepAwake",
    "Upload",
    "UploadChunk",
    "Volume",
    "Workspace",
]
