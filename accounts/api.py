"""REST for the caller, their team, its members and keys."""

from ninja import Router

from accounts import schemas
from accounts.callers import ApiRequest, Caller

router = Router(tags=["accounts"])


@router.get("/me", response=schemas.Me)
async def me(request: ApiRequest) -> Caller:
    """Whose key this is, and what it may do."""
    return request.auth
