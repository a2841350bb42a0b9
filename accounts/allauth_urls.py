"""The part of allauth that Roost offers. Changing one's address is left out, since invitations go by address."""

from allauth.account import views
from allauth.socialaccount import views as social_views
from django.conf import settings
from django.urls import include, path, re_path

from accounts.pages import team_page

urlpatterns = [
    path("login/", views.login, name="account_login"),
    path("logout/", views.logout, name="account_logout"),
    path("signup/", views.signup, name="account_signup"),
    path("inactive/", views.account_inactive, name="account_inactive"),
    path("password/change/", team_page(views.password_change), name="account_change_password"),
    path("password/set/", team_page(views.password_set), name="account_set_password"),
    path(
        "password/reset/",
        views.PasswordResetView.as_view(extra_context={"sends_email": settings.ROOST_SENDS_EMAIL}),
        name="account_reset_password",
    ),
    path("password/reset/done/", views.password_reset_done, name="account_reset_password_done"),
    path("password/reset/key/done/", views.password_reset_from_key_done, name="account_reset_password_from_key_done"),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        views.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("sso/cancelled/", social_views.login_cancelled, name="socialaccount_login_cancelled"),
    path("", include("allauth.socialaccount.providers.openid_connect.urls")),
]
