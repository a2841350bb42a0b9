"""The web server: Daphne with flow control, the request handlers, and health, metrics and the request log."""
