"""Git in a workspace. It runs there, as one of its users, under its network policy."""
