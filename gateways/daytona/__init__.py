"""Daytona's v0 protocol: a control plane, and a toolbox for each sandbox. docs/daytona.md lists the differences."""
