"""The interpreter: cells of code that run in lasting contexts, each a Jupyter kernel in the workspace."""
