"""Volumes, which are disks that outlive workspaces, and their attachments to workspaces."""
