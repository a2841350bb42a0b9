"""The sync client. scripts/generate-sync writes all but `_io` from `roost_client.aio`."""
