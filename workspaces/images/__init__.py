"""A team's own images: asking for one to be pulled, imported or built, following that, and deleting it."""
