from django.urls import include, path

from roost import admin
from roost.api import api
from roost.web import health, metrics

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    path("metrics", metrics.metrics),
    path("", include("gateways.daytona.urls")),
    path("admin/", admin.site.urls),
    path("accounts/", include("accounts.allauth_urls")),
    path("", include("accounts.urls")),
    path("", include("workspaces.urls")),
    path("", include("terminals.urls")),
    path("", include("terminals.ssh.pages")),
    path("", include("billing.urls")),
    path("", include("networking.urls")),
    path("", include("previews.urls")),
    path("", include("workspaces.pages.images")),
    path("", include("workspaces.pages.network")),
    path("", include("workspaces.pages.files")),
    path("", include("workspaces.pages.activity")),
]
