"""Users, teams, API keys and the audit trail."""
