"""Connections between hosts. Each shows a self-signed certificate, which the others know from the roster."""
