from django.urls import include, path

from previews import pages

app_name = "previews"

_of_workspace = [
    path("previews/", pages.overview, name="overview"),
    path("previews/<int:port>/", pages.open_preview, name="open"),
    path("previews/links/", pages.share, name="share"),
    path("previews/links/<uuid:link_id>/revoke/", pages.revoke, name="revoke"),
    path("services/", pages.add_service, name="add_service"),
    path("services/<str:name>/log/", pages.service_log, name="service_log"),
    path("services/<str:name>/restart/", pages.restart_service, name="restart_service"),
    path("services/<str:name>/delete/", pages.remove_service, name="remove_service"),
]
urlpatterns = [path("workspaces/<uuid:workspace_id>/", include(_of_workspace))]
