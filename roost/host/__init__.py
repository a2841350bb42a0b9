"""Setting up a host, keeping its processes alive, and backing it up."""
