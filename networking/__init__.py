"""What teams and admins keep for networking: named lists, secrets and private networks."""
