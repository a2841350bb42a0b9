"""What a Roost admin can do to an account."""

from uuid import UUID

from django.db import transaction

from accounts import audit
from accounts.callers import Caller
from accounts.models import User
from common.errors import Conflict
from common.lookup import found


@transaction.atomic
def change(caller: Caller, user_id: UUID, *, is_active: bool | None = None, is_admin: bool | None = None) -> User:
    """Set whether a user is active, and whether they are an admin.

    Deactivating someone ends their sign-ins, keys and terminals, and keeps their workspaces.
    """
    caller.require("admin")
    # Locking every admin keeps two of them from removing each other at once.
    admins = set(User.objects.select_for_update(no_key=True).filter(is_staff=True, is_active=True).order_by("pk"))
    user = found(User.objects, "user", pk=user_id)
    if False in (is_active, is_admin) and admins == {user}:
        raise Conflict("Roost needs an active admin. Make someone else an admin first.", code="last_admin")
    if is_active is not None:
        user.is_active = is_active
    if is_admin is not None:
        user.is_staff = user.is_superuser = is_admin
    user.save(update_fields=["is_active", "is_staff", "is_superuser"])
    audit.record_global(caller, "user.change", user.email, is_active=user.is_active, is_admin=user.is_staff)
    return user
