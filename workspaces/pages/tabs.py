"""The tabs of a workspace's page. To add one, add a line here and write its template.

All of them are in the one page, so terminals stay connected while another tab shows. A template gets `workspace`, and
loads whatever is costly from a route of its own with `hx-trigger="intersect"`, which fires when its tab is chosen.
"""

from typing import NamedTuple

from accounts.scopes import Scope


class Tab(NamedTuple):
    slug: str
    label: str
    template: str
    scope: Scope = "read"


TABS = [
    Tab("terminal", "Terminal", "workspaces/tabs/terminal.html"),
    Tab("files", "Files", "files/_panel.html", "use"),
    Tab("activity", "Activity", "activity/_panel.html", "use"),
    Tab("overview", "Overview", "workspaces/tabs/overview.html"),
    Tab("previews", "Previews", "previews/_panel.html"),
    Tab("volumes", "Volumes", "workspaces/tabs/volumes.html"),
    Tab("snapshots", "Snapshots", "snapshots/_panel.html"),
    Tab("network", "Network", "networking/_panel.html"),
    Tab("settings", "Settings", "workspaces/tabs/settings.html", "write"),
]
