"""What is in a repository: its status, differences, branches and history."""

from typing import Any

from workspaces.agent.git import schemas
from workspaces.agent.git.running import fields, run, text
from workspaces.agent.guests import Guest
from workspaces.agent.replies import checked

_CHANGES = {".": "unmodified", "A": "added", "D": "deleted", "R": "renamed", "C": "copied"}
_FIELDS_BEFORE_PATH = {"1": 8, "2": 9, "u": 10, "?": 1}

# Whatever the user's settings, `git apply` must be able to read the result.
_AS_PATCH = ("--binary", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
# Git compares only files that the index names, so new ones are named in a copy of it.
_DIFF_WITH_NEW_FILES = """!f() {
    index=$(git rev-parse --absolute-git-dir)/index && export GIT_INDEX_FILE="$index.$$" || exit
    trap 'rm -f "$GIT_INDEX_FILE"' EXIT
    if [ -e "$index" ]; then cp -p "$index" "$GIT_INDEX_FILE" || exit; fi
    git add --intent-to-add --ignore-removal . && cd "./$GIT_PREFIX" && git diff "$@"
}; f"""


async def status(guest: Guest, where: schemas.RepositoryIn) -> schemas.GitStatus:
    output = await text(guest, where, "status", "--porcelain=v2", "--branch", "--untracked-files=all", "-z")
    records = iter(output.split("\0"))
    headers, files = {}, []
    for record in records:
        if record.startswith("# "):
            _, name, value = fields(record, " ", 3)
            headers[name] = None if value in ("(initial)", "(detached)") else value
        elif before_path := _FIELDS_BEFORE_PATH.get(record[:1]):
            kind, *details, path = fields(record, " ", before_path + 1)
            old_path = next(records, None) if kind == "2" else None
            files.append({"path": path, "old_path": old_path, **_changes(kind, details)})
    ahead, behind = fields(headers.get("branch.ab") or "+0 -0", " -", 2)
    position = {"branch": headers.get("branch.head"), "commit": headers.get("branch.oid")}
    tracking = {"upstream": headers.get("branch.upstream"), "ahead": ahead, "behind": behind}
    return checked(schemas.GitStatus, {**position, **tracking, "files": files})


def _changes(kind: str, details: list[str]) -> dict[str, Any]:
    if kind in "?u":
        return dict.fromkeys(("staged", "unstaged"), "untracked" if kind == "?" else "conflicted")
    return {"staged": _CHANGES.get(details[0][:1], "modified"), "unstaged": _CHANGES.get(details[0][1:], "modified")}


async def diff(guest: Guest, wanted: schemas.DiffIn) -> bytes:
    """Return a patch, as bytes because files need not be UTF-8. The index is left as it was."""
    await run(guest, wanted, "rev-parse", "--git-dir")  # outside a repository, `git diff` prints its manual
    base = (
        wanted.base
        or await text(guest, wanted, "rev-parse", "--verify", "--quiet", "HEAD", check=False)
        or await text(guest, wanted, "hash-object", "-t", "tree", "/dev/null")
    )
    if wanted.staged:
        command = ["diff", "--cached"]
    else:
        command = ["-c", f"alias.roost-diff={_DIFF_WITH_NEW_FILES}", "roost-diff"] if wanted.untracked else ["diff"]
    return await run(guest, wanted, *command, *_AS_PATCH, base, "--", *wanted.files)


async def branches(guest: Guest, where: schemas.RepositoryIn) -> schemas.Branches:
    shape = "--format=%(refname)%00%(objectname)%00%(HEAD)%00%(symref)"
    lines = (await text(guest, where, "for-each-ref", shape, "refs/heads", "refs/remotes")).split("\n")
    items = [
        {"name": fields(ref, "/", 3)[2], "commit": commit, "current": head == "*", "remote": ref.startswith("refs/r")}
        for ref, commit, head, alias_of in (fields(line, "\0", 4) for line in lines if line)
        if not alias_of
    ]
    return checked(schemas.Branches, {"items": items})


async def log(guest: Guest, wanted: schemas.LogIn) -> schemas.Commits:
    options = ("-z", "--no-show-signature", "--format=%H%n%an%n%ae%n%at%n%B", f"--max-count={wanted.limit}")
    records = (await text(guest, wanted, "log", *options, wanted.ref, "--")).split("\0")
    names = list(schemas.Commit.model_fields)
    items = [dict(zip(names, fields(record.removesuffix("\n"), "\n", 5), strict=True)) for record in records if record]
    return checked(schemas.Commits, {"items": items})
