"""Settings, URLs, the ASGI and Celery apps, and the `roost` command."""
