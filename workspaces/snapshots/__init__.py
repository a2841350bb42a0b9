"""Snapshots of workspaces and volumes, and what is made from them: restores, new workspaces and forks."""
