"""Django, the database and Celery."""

from pathlib import Path
from urllib.parse import urlsplit

import environ

from machines.layout import Layout

env = environ.FileAwareEnv()

_package = Path(__file__).resolve().parent.parent
# A wheel carries templates and static files inside the package; a checkout keeps them beside it.
_assets = _package if (_package / "templates").is_dir() else _package.parent

LAYOUT = Layout(Path(env.str("ROOST_DATA_DIR", "/var/lib/roost")))
ROOST_URL = env.str("ROOST_URL", "http://127.0.0.1:8000").rstrip("/")
ROOST_HOST_NAME = env.str("ROOST_HOST_NAME", "local")
UNDO_DELETE_S = env.int("ROOST_UNDO_DELETE_S", 3 * 86400)
ROOST_POOL_SIZE = env.int("ROOST_POOL_SIZE", 2)

SECRET_KEY = env.str("ROOST_SECRET_KEY", "")  # Django refuses to use an empty one
DEBUG = False
ALLOWED_HOSTS = [urlsplit(ROOST_URL).hostname, "localhost", "127.0.0.1", *env.list("ROOST_ALLOWED_HOSTS", default=[])]

INSTALLED_APPS = [
    "accounts",
    "billing",
    "networking",
    "workspaces",
    "previews",
    "terminals",
    "gateways.daytona",
    "gateways.e2b",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "roost.urls"
CONTEXT_PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": CONTEXT_PROCESSORS},
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
SERVESTATIC_USE_FINDERS = True

DATABASES = {"default": env.db_url("DATABASE_URL", default="postgres:///roost", engine="common.postgres")}
DATABASES["default"].setdefault("OPTIONS", {})["prepare_threshold"] = 5  # for common.prepared alone
DATABASES["default"]["OPTIONS"]["pool"] = {
    "min_size": 1,
    "max_size": 64,  # for all of the worker's lanes at once; it opens them only as they are needed
    # Left alone, the pool doubles its pause for as long as an outage lasts, and is back minutes after the database.
    "reconnect_timeout": 2,
    "reconnect_failed": lambda pool: pool.check(),
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

REDIS_URL = env.str("REDIS_URL", "")
CELERY_BROKER_URL = REDIS_URL.replace("unix://", "redis+socket://")
CELERY_TASK_IGNORE_RESULT = True
# With a limit, a threaded worker that has reached it hears of a free thread only at its next poll, seconds later.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULE = {"sweep": {"task": "workspaces.tasks.sweep", "schedule": 2, "options": {"expires": 2}}}

LOGGING_CONFIG, LOGGING = "machines.logs.configure", {"version": 1}
