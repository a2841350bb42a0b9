"""The agent that runs as PID 1 in every guest. Standard library only."""
