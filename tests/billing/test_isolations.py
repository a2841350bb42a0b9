"""Weak isolation is for the teams that an admin trusts."""

from importlib import import_module

import pytest
from django.apps import apps

from accounts import teams
from accounts.callers import Caller
from accounts.models import Team
from billing import limits, plans
from billing.forms import LimitsForm
from common.errors import Conflict, Forbidden
from machines.errors import MachineError
from workspaces.hosts import offers
from workspaces.images import builds
from workspaces.images.schemas import ImageIn
from workspaces.lifecycle import creation, requests
from workspaces.lifecycle.states import State
from workspaces.models import Host, Image, Workspace
from workspaces.schemas import WorkspaceIn
from workspaces.snapshots import forks
from workspaces.snapshots.schemas import ForkIn
from workspaces.worker import starts

OFFERED = {"microvm": "emulated", "gvisor": "gvisor", "container": "container"}


@pytest.fixture
def server(installed):
    runtimes = {name: {"available": True, "isolation": kind, "detail": ""} for name, kind in OFFERED.items()}
    Image.objects.create(name="base", key="base", size_bytes=1)
    return Host.objects.create(name="h", cpu=8, memory_mib=2**15, free_bytes=2**40, runtimes=runtimes)


def create(caller, runtime):
    return creation.create(caller, WorkspaceIn(runtime=runtime))


def settled(workspace, state, **more):
    Workspace.objects.filter(pk=workspace.pk).update(state=state, wanted=state, **more)
    return Workspace.objects.get(pk=workspace.pk)


@pytest.mark.parametrize("kind", ["microvm", "container"])
def test_a_new_team_gets_a_weak_isolation_only_once_an_admin_allows_it(server, admin, owner, kind):
    build = ImageIn(name="mine", dockerfile="FROM base\nRUN true", runtime=kind)
    for attempt in (lambda: create(owner, kind), lambda: builds.start(owner, build)):
        with pytest.raises(Forbidden, match="only if a Roost admin allows it"):
            attempt()
    plans.set_limits(admin, owner.team.id, weak_isolations=[OFFERED[kind]])
    assert create(owner, kind).isolation == OFFERED[kind]
    assert {offer.runtime for offer in offers.offers(owner) if not offer.refusal} == {"gvisor", kind}


def test_emulation_is_no_default_for_a_new_team(server, owner):
    server.runtimes["gvisor"]["available"] = False
    server.save()
    with pytest.raises(Conflict, match="emulated isolation only if a Roost admin allows it"):
        create(owner, None)


def test_a_workspace_keeps_its_isolation_but_gives_it_to_no_fork(server, admin, owner):
    plans.set_limits(admin, owner.team.id, weak_isolations=["container"])
    workspace = settled(create(owner, "container"), State.RUNNING)
    plans.set_limits(admin, owner.team.id, inherit=["weak_isolations"])
    with pytest.raises(Forbidden, match="only if a Roost admin allows it"):
        forks.fork(owner, workspace, ForkIn())
    assert requests.request(owner, settled(workspace, State.STOPPED), "start").state == State.STARTING


def test_a_host_that_has_lost_kvm_does_not_emulate_instead(server, owner):
    workspace = settled(create(owner, "gvisor"), State.STOPPED, runtime="microvm", isolation="kvm")
    with pytest.raises(Forbidden, match="no longer offers kvm"):
        requests.request(owner, workspace, "start")


def test_nor_does_it_for_a_workspace_that_ran_when_the_host_went_down(server, owner, monkeypatch):
    monkeypatch.setattr(starts, "_kind_of", lambda _: pytest.fail("It was started."))
    workspace = settled(create(owner, "gvisor"), State.RUNNING, runtime="microvm", isolation="kvm")
    with pytest.raises(MachineError, match="no longer offers kvm"):
        starts.start(workspace)


def test_the_first_team_has_them_and_the_panel_gives_and_takes_them(admin, owner):
    teams.first_team_created.send(Team, team=admin.team)
    assert limits.of(admin.team.id).weak_isolations == ["emulated", "container"]
    for ticked, allowed in ((["container"], ["container"]), (["none"], []), ([], [])):
        account = limits.account_of(owner.team.id)
        form = LimitsForm({"plan": account.plan_id, "weak_isolations": ticked}, account=account)
        assert form.is_valid(), form.errors
        plans.set_limits(admin, owner.team.id, **form.values())
        assert limits.of(owner.team.id).weak_isolations == allowed


def test_an_upgrade_leaves_each_team_what_it_has_used(server, admin, owner):
    builder, newcomer = (Caller(owner.user, teams.create(admin, name), "owner") for name in ("Builds", "New"))
    settled(create(owner, "gvisor"), State.DELETED, runtime="container", isolation="container")
    build = builds.start(builder, ImageIn(name="mine", dockerfile="FROM base\nRUN true", runtime="gvisor"))
    build.order["sandbox"]["runtime"] = "microvm"
    build.save()
    create(newcomer, "gvisor")

    import_module("billing.migrations.0003_weak_isolations").keep_what_teams_use(apps, None)

    allowed = [limits.of(caller.team.id).weak_isolations for caller in (admin, owner, builder, newcomer)]
    assert allowed == [["emulated", "container"], ["container"], ["emulated"], []]
