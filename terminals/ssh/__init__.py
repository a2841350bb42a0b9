"""The SSH gateway, and the public keys that it admits."""
