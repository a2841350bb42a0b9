"""What E2B serves from inside a sandbox: processes, files and the interpreter. Here the host answers instead."""
