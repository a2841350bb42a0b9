"""The egress proxy: one unprivileged process that checks and carries all that guests send out."""
