"""A guest's way out: its link, the rules on that link, and the proxy at its far end."""
