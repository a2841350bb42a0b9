"""Roost's tools for MCP clients."""

INSTRUCTIONS = (
    "Roost runs Linux workspaces that last. Create one, or list those that exist, and name it in the other tools. "
    "An idle workspace is suspended with its files and processes, and the next tool call wakes it. "
    "Take a snapshot before a risky change, and fork to try several."
)
