"""All settings come from the environment. docs/reference/settings.md lists them."""

from roost.settings.base import *
from roost.settings.billing import *
from roost.settings.daytona import *
from roost.settings.e2b import *
from roost.settings.hosts import *
from roost.settings.images import *
from roost.settings.network import *
from roost.settings.operations import *
from roost.settings.previews import *
from roost.settings.signin import *
from roost.settings.ssh import *
