"""REST for workspaces. Each module here has a `router`, which `roost.api` lists."""
