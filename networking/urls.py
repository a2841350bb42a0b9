from django.urls import path

from networking import pages

app_name = "networking"

urlpatterns = [
    path("secrets/", pages.secrets, name="secrets"),
    path("secrets/<slug:name>/", pages.secrets, name="secret"),
    path("secrets/<slug:name>/delete/", pages.delete_secret, name="delete_secret"),
]
