"""Sign-in, sessions and email."""
