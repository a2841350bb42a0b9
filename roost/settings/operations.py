"""Serving behind a proxy that ends TLS, fair shares, and monitoring."""

from roost.settings.base import ROOST_URL, env

if ROOST_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = ROOST_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
SILENCED_SYSTEM_CHECKS = ["security.W021"]  # HSTS preloading binds a whole domain for good: its owner's choice

ROOST_METRICS_TOKEN = env.str("ROOST_METRICS_TOKEN", "").strip()
ROOST_TEAM_CONNECTIONS = env.int("ROOST_TEAM_CONNECTIONS", 2000)
ROOST_TEAM_JOBS = env.int("ROOST_TEAM_JOBS", 100)
