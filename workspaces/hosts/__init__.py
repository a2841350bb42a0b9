"""Hosts: what each can run and has room for, where things go, and how hosts join, are drained and are lost."""
