"""Several hosts: who belongs, where things go, and what happens when a host is lost or drained."""
