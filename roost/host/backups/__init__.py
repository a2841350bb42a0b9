"""`roost backup`, `roost restore` and `roost backups`. Backups in one place share their chunks."""
