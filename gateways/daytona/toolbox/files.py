"""Looking at, arranging and searching files."""

from ninja import Router

from accounts.callers import ApiRequest
from common.api import Text
from common.errors import TooLarge
from gateways.conventions import Body, Json
from gateways.daytona.sandboxes import reach
from gateways.daytona.toolbox import TOOLBOX
from workspaces.agent import rescue
from workspaces.agent.files import entries, schemas

router = Router()

FILES = f"{TOOLBOX}/files"
MAX_LISTED = 50_000
MAX_NAMES = 2000
MAX_MATCHES = 1000


class Replacement(Body):
    files: list[str]
    pattern: str
    new_value: str


def _shown(entry: schemas.Entry) -> Json:
    return {
        "name": entry.name,
        "path": entry.path,
        "size": entry.size_bytes,
        "isDir": "directory" in (entry.type, entry.target_type),
        "mode": entry.permissions,
        "permissions": entry.mode.zfill(4),
        "owner": entry.owner,
        "group": entry.group,
        "modTime": entry.modified_at,
        "modifiedAt": entry.modified_at,
    }


def _too_many(limit: int) -> TooLarge:
    """Make the error for too many results, since the protocol cannot say that an answer is cut short."""
    return TooLarge(f"There are more than {limit} results. Ask for less, or run a command.")


@router.get(FILES)
async def list_files(request: ApiRequest, id: Text, path: Text = ".", depth: int = 1) -> list[Json]:
    guest = await reach(request.auth, id, kind=rescue.Files)
    wanted, found = schemas.ListIn(path=path or ".", depth=depth, limit=5000), list[Json]()
    for _ in range(MAX_LISTED // wanted.limit):
        listing = await entries.list_folder(guest, wanted)
        found += map(_shown, listing.items)
        if not listing.next_cursor:
            return found
        wanted.cursor = listing.next_cursor
    raise _too_many(MAX_LISTED)


@router.delete(FILES)
async def delete_file(request: ApiRequest, id: Text, path: Text, recursive: bool = False) -> None:
    await entries.remove(await reach(request.auth, id), schemas.RemoveIn(path=path, recursive=recursive))


@router.get(f"{FILES}/info")
async def describe_file(request: ApiRequest, id: Text, path: Text) -> Json:
    guest = await reach(request.auth, id, kind=rescue.Files)
    return _shown(await entries.stat(guest, schemas.StatIn(path=path, follow=True)))


@router.post(f"{FILES}/folder")
async def make_folder(request: ApiRequest, id: Text, path: Text, mode: Text = "") -> None:
    await entries.make_folder(await reach(request.auth, id), schemas.FolderIn(path=path, mode=mode or None))


@router.post(f"{FILES}/move")
async def move_file(request: ApiRequest, id: Text, source: Text, destination: Text) -> None:
    await entries.move(await reach(request.auth, id), schemas.MoveIn(path=source, destination=destination))


@router.post(f"{FILES}/permissions")
async def set_permissions(
    request: ApiRequest, id: Text, path: Text, mode: Text = "", owner: Text = "", group: Text = ""
) -> None:
    wanted = schemas.ChangeIn(path=path, mode=mode or None, owner=owner or None, group=group or None)
    await entries.change(await reach(request.auth, id), wanted)


@router.get(f"{FILES}/find")
async def search_contents(request: ApiRequest, id: Text, path: Text, pattern: Text) -> list[Json]:
    wanted = schemas.GrepIn(path=path, pattern=pattern, limit=MAX_MATCHES)
    found = await entries.grep(await reach(request.auth, id), wanted)
    if found.truncated:
        raise _too_many(MAX_MATCHES)
    return [{"file": match.path, "line": match.line, "content": match.text} for match in found.items]


@router.get(f"{FILES}/search")
async def search_names(request: ApiRequest, id: Text, path: Text, pattern: Text) -> Json:
    wanted = schemas.FindIn(path=path, pattern=pattern, limit=MAX_NAMES)
    found = await entries.find(await reach(request.auth, id), wanted)
    if found.truncated:
        raise _too_many(MAX_NAMES)
    return {"files": [entry.path for entry in found.items]}


@router.post(f"{FILES}/replace")
async def replace_in_files(request: ApiRequest, id: Text, body: Replacement) -> list[Json]:
    wanted = schemas.ReplaceIn(paths=body.files, pattern=body.pattern, replacement=body.new_value)
    replaced = await entries.replace(await reach(request.auth, id), wanted)
    return [
        {"file": path, "success": not item.error, "error": item.error}
        for path, item in zip(body.files, replaced.items, strict=False)
    ]
