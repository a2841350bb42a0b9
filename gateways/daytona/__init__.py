"""Daytona's v0 protocol: a control plane, and a toolbox for each sandbox. See docs/reference/daytona.md."""
