"""`roost backup` and `roost restore`. A backup is a bucket of archive objects, and a list of them."""
