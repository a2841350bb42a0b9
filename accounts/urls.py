from django.urls import path

from accounts.pages import signin

app_name = "accounts"

urlpatterns = [
    path("signin/<uuid:user_id>/<slug:token>/", signin.signin_link, name="signin_link"),
]
