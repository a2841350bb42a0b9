"""Pages for signing in and for a team's people and keys, and what every page of the dashboard shares."""

from accounts.pages.access import PageRequest, team_page

__all__ = ["PageRequest", "team_page"]
