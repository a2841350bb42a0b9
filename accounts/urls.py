from django.urls import path

from accounts.pages import keys, signin, team

app_name = "accounts"

urlpatterns = [
    path("signin/<uuid:user_id>/<slug:token>/", signin.signin_link, name="signin_link"),
    path("join/<slug:token>/", signin.join, name="join"),
    path("keys/", keys.index, name="keys"),
    path("keys/<uuid:key_id>/revoke/", keys.revoke, name="revoke_key"),
    path("team/", team.index, name="team"),
    path("team/new/", team.new, name="new_team"),
    path("team/switch/", team.switch, name="switch_team"),
    path("team/rename/", team.rename, name="rename_team"),
    path("team/members/<uuid:user_id>/role/", team.set_role, name="set_role"),
    path("team/members/<uuid:user_id>/remove/", team.remove, name="remove_member"),
    path("team/invitations/<uuid:invitation_id>/withdraw/", team.withdraw, name="withdraw_invitation"),
]
