"""Keeps the store and the host's memory from running out under guests.

The watcher is a process of its own that needs no database, so it works whatever else is down or slow.
"""
