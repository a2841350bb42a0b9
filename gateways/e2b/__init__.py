"""E2B's protocol, translated onto workspaces. `api` is its control plane, and `envd` what a sandbox serves."""
