"""Sign-in, sessions and email."""

from roost.settings.base import INSTALLED_APPS, MIDDLEWARE, REDIS_URL, ROOST_URL, env

INSTALLED_APPS += [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
MIDDLEWARE += ["allauth.account.middleware.AccountMiddleware", "accounts.csp.middleware"]

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
PASSWORD_RESET_TIMEOUT = 24 * 3600  # also the life of a one-time sign-in link
ROOST_ADMIN_EMAIL = env.str("ROOST_ADMIN_EMAIL", "admin@localhost")

# The prefix stops a page on a sibling subdomain, such as a preview, from planting these cookies.
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = ROOST_URL.startswith("https:")
_cookie_prefix = "__Host-" if SESSION_COOKIE_SECURE else ""
SESSION_COOKIE_NAME = f"{_cookie_prefix}roost_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}roost_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_TRUSTED_ORIGINS = [ROOST_URL]

# allauth counts attempts here.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}}
ALLAUTH_TRUSTED_PROXY_COUNT = env.int("ROOST_TRUSTED_PROXIES", 0)

ACCOUNT_ADAPTER = "accounts.adapters.AccountAdapter"
ACCOUNT_DEFAULT_HTTP_PROTOCOL = ROOST_URL.partition(":")[0]
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Roost] "
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None

SOCIALACCOUNT_ADAPTER = "accounts.adapters.SingleSignOnAdapter"
SOCIALACCOUNT_EMAIL_AUTHENTICATION = True  # only by addresses that the provider says it has verified
SOCIALACCOUNT_EMAIL_AUTHENTICATION_AUTO_CONNECT = True
if _issuer := env.str("ROOST_OIDC_ISSUER", ""):
    SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {
            "APP": {
                "provider_id": "sso",
                "name": env.str("ROOST_OIDC_NAME", "single sign-on"),
                "client_id": env.str("ROOST_OIDC_CLIENT_ID"),
                "secret": env.str("ROOST_OIDC_CLIENT_SECRET"),
                "settings": {"server_url": _issuer, "oauth_pkce_enabled": True},
            }
        }
    }

_email_url = env.str("ROOST_EMAIL_URL", "")
ROOST_SENDS_EMAIL = bool(_email_url)
vars().update(env.email_url_config(_email_url or "dummymail://"))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("ROOST_EMAIL_FROM", "roost@localhost")
