"""The egress proxy: one unprivileged process that judges and carries all that guests send out."""
