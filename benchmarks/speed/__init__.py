"""Roost through its public API, beside the bare runtimes and its peers, all in one run."""
