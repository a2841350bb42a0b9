"""Commands and shell sessions. They live in the guest, so they outlast connections, suspends and the web process."""
