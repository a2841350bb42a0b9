"""Setting up a host and keeping its processes alive. Nothing here imports Django."""
