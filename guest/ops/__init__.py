"""The operations. The agent imports every module in here when it starts."""
