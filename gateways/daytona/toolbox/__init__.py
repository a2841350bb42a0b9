"""The routes and sockets that act inside a sandbox."""

TOOLBOX = "/toolbox/{id}"
