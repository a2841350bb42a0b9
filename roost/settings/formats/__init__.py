"""How dates are written. Django prefers a locale's formats to its own settings."""
