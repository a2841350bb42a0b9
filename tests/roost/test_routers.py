"""Every router in the source is served by one of the APIs."""

import re
from importlib import import_module

from gateways.daytona.urls import api as daytona
from gateways.e2b.api import api as e2b
from roost.api import api
from roost.host.programs import CODE

APPS = ("accounts", "billing", "common", "gateways", "networking", "previews", "roost", "terminals", "workspaces")


def below(router):
    return [router, *(each for _, child, *_ in router._routers for each in below(child))]


def test_no_router_is_left_out():
    served = [router for each in (api, daytona, e2b) for _, top in each._routers for router in below(top)]
    routers = {
        f"{module}.{name}": getattr(import_module(module), name)
        for app in APPS
        for file in (CODE / app).rglob("*.py")
        for module in [".".join(file.relative_to(CODE).with_suffix("").parts).removesuffix(".__init__")]
        for name in re.findall(r"^(\w+) = Router\(", file.read_text(), re.M)
    }
    assert "workspaces.api.workspaces.router" in routers
    assert [name for name, router in routers.items() if router not in served] == []
