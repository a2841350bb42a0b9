"""The async client. All but `_io` is also the source of `roost_client.sync`, which scripts/generate-sync writes."""
