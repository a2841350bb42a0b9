from django.urls import include, path
from django.views.generic import RedirectView

from workspaces.lifecycle.requests import GOALS
from workspaces.pages import creating, detail, listing, overview, snapshots, timers, volumes

app_name = "workspaces"

_of_one = [
    path("", detail.show, name="detail"),
    path("head/", detail.head, name="head"),
    path("settings/", detail.settings, name="settings"),
    path("timers/", timers.change, name="timers"),
    *(path(f"{action}/", detail.act, {"action": action}, name=action) for action in GOALS),
    path("delete/later/", detail.schedule_delete, name="schedule_delete"),
    path("delete/undo/", detail.schedule_delete, {"undo": True}, name="undo_delete"),
    path("facts/", overview.facts, name="facts"),
    path("events/", overview.events, name="events"),
    path("samples/", overview.samples, name="samples"),
    path("snapshots/", snapshots.timeline, name="timeline"),
    path("snapshots/new/", snapshots.actions),
    path("volumes/", volumes.attached, name="attached"),
    path("volumes/attach/", volumes.attach, name="attach"),
    path("volumes/<uuid:volume_id>/detach/", volumes.detach, name="detach"),
]

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="workspaces:list")),
    path("workspaces/", listing.index, name="list"),
    path("workspaces/new/", creating.new, name="new"),
    path("workspaces/new/price/", creating.price, name="price"),
    path("workspaces/<uuid:workspace_id>/", include(_of_one)),
    path("volumes/", volumes.index, name="volumes"),
    path("volumes/<uuid:volume_id>/", volumes.show, name="volume"),
    path("volumes/<uuid:volume_id>/delete/", volumes.delete, name="delete_volume"),
    path("volumes/<uuid:volume_id>/snapshots/", snapshots.timeline, name="volume_timeline"),
    path("volumes/<uuid:volume_id>/snapshots/new/", snapshots.actions),
    path("snapshots/", snapshots.index, name="snapshots"),
    path("snapshots/<uuid:snapshot_id>/restore/", snapshots.restore, name="restore_snapshot"),
    path("snapshots/<uuid:snapshot_id>/use/", snapshots.use, name="use_snapshot"),
    path("snapshots/<uuid:snapshot_id>/delete/", snapshots.delete, name="delete_snapshot"),
]
