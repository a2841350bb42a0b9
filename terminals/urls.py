from django.urls import include, path

from terminals import pages

app_name = "terminals"

_of_workspace = [
    path("", pages.names, name="list"),
    path("<str:name>/close/", pages.close, name="close"),
    path("<str:name>/shares/", pages.links, name="shares"),
    path("<str:name>/shares/<uuid:share_id>/revoke/", pages.revoke, name="revoke_share"),
]

urlpatterns = [
    path("workspaces/<uuid:workspace_id>/terminals/", include(_of_workspace)),
    path("shared/<slug:token>/", pages.shared, name="shared"),
]
