"""Named terminals that outlive their viewers."""
