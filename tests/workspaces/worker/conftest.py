"""Teams on this host, in the test process's own database."""

import pytest
from django.conf import settings

from accounts import teams
from accounts.callers import Caller
from billing import defaults
from workspaces.models import Host


@pytest.fixture
def here(transactional_db):
    defaults.install()
    return Host.objects.create(name=settings.ROOST_HOST_NAME, cpu=4, memory_mib=4096, free_bytes=2**40)


@pytest.fixture
def noisy(here):
    return Caller(*teams.create_user_with_team("noisy@example.com", None, "Noisy"), "owner")


@pytest.fixture
def quiet(here):
    return Caller(*teams.create_user_with_team("quiet@example.com", None, "Quiet"), "owner")
