"""Work on the workspace's files. Everything here blocks, and runs with the rights of the user who asked."""
