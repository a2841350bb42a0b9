"""Commands, and the lasting shells that they can run in."""
