"""The routes about sandboxes, snapshots and volumes."""
