"""Serves a workspace's ports to browsers, each on an origin of its own."""
