"""The dashboard's pages for workspaces and volumes."""
