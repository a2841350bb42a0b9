"""Under runc and runsc the agent has CAP_SYS_ADMIN, to set the host name. Nothing that it starts may have it."""

import ctypes

from guest import workspace
from guest.registry import at_start

_PR_CAPBSET_DROP, _CAP_SYS_ADMIN = 24, 21


@at_start
def withhold_admin_capability() -> None:
    if workspace.current.traits.mounts_disks:
        return
    if ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_SYS_ADMIN, 0, 0, 0):
        raise OSError("CAP_SYS_ADMIN could not be dropped.")
