"""A workspace's life: its states, the requests and timers that move it between them, and its history."""
