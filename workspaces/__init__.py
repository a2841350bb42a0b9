"""Workspaces and volumes: their lifecycle, REST API and pages."""
