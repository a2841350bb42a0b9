"""What every Django app shares: errors, database access, notices and API conventions."""
