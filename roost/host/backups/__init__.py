"""`roost backup` and `roost restore`. A backup is a bucket of parcels, as in the archive store, and a list of them."""
