"""A bad image ends in an error that names the cause, writes nothing outside, and leaves nothing."""

import tarfile

import pytest

from tests.support import eventually
from tests.support.api import ok, refusal
from tests.workspaces.images import making
from tests.workspaces.images.conftest import stored
from tests.workspaces.images.making import entry, oci_archive, symlink, tar


def too_large():
    """A sparse file, which is small only in the archive."""
    sparse = {"GNU.sparse.map": "0,1", "GNU.sparse.size": str(2**30 + 1)}
    return oci_archive([tar(entry("huge", b"x", pax_headers=sparse))])


ARCHIVES = {
    "has .. in its path": lambda outside: oci_archive([tar(entry(f"../../../..{outside}/new"))]),
    "is written through a link": lambda outside: oci_archive(
        [tar(symlink("out", str(outside))), tar(entry("out/new"))]
    ),
    "written through a link to '../": lambda outside: oci_archive(
        [tar(symlink("a", f"../..{outside}"), entry("a/new"))]
    ),
    "is a hard link": lambda outside: oci_archive([tar(entry("a", type=tarfile.LNKTYPE, linkname=f"..{outside}/old"))]),
    "has .. in": lambda outside: oci_archive([tar()], entry(f"../../..{outside}/new")),
    "is a link to": lambda outside: oci_archive([tar()], symlink("blobs/sha256/a", f"{outside}/old")),
    "not a whole tar": lambda _: b"text, not an archive",
    "whole tar": lambda _: oci_archive([making.busybox()])[:200_000],
    "is no image": lambda _: tar(entry("file")),
    "configuration is not valid": lambda _: oci_archive([tar(entry("file"))], Env=["A=\0"]),
    "for linux/s390x": lambda _: oci_archive([tar(entry("file"))], architecture="s390x"),
    "limit of 1 GiB": lambda _: too_large(),
}
CODES = {"for linux/s390x": "wrong_architecture", "limit of 1 GiB": "image_too_large"}


@pytest.mark.parametrize("cause", ARCHIVES)
def test_a_bad_archive(image_stack, api, name, tmp_path, cause):
    (tmp_path / "old").write_text("untouched")
    before = stored(image_stack)

    response = api.put(f"/images/{name}", content=ARCHIVES[cause](tmp_path))

    assert refusal(response) == (422, CODES.get(cause, "bad_archive"))
    assert cause in response.json()["message"]
    assert [(file.name, file.stat().st_nlink) for file in tmp_path.iterdir()] == [("old", 1)]
    assert api.get(f"/images/{name}").status_code == 404
    eventually(lambda: stored(image_stack) <= before)


def test_a_failed_pull_keeps_no_layer_and_spares_the_image_of_its_name(image_stack, api, registry, busybox, name):
    reference = registry.push(name, [tar(entry(name))], architecture="s390x")
    before, image = stored(image_stack), ok(api.get(f"/images/{busybox}"))

    assert refusal(api.post("/images", json={"name": busybox, "reference": reference})) == (422, "wrong_architecture")

    assert ok(api.get(f"/images/{busybox}")) == image
    eventually(lambda: stored(image_stack) <= before)


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({}, "invalid_request", "exactly one of"),
        ({"reference": "two words"}, "invalid_request", "not the name of an image"),
        ({"name": "../up", "steps": []}, "invalid_request", "name"),
        ({"steps": [{"run": "true", "apt": "git"}]}, "invalid_request", "exactly one"),
        ({"steps": [], "files": {"../up": ""}}, "invalid_request", "inside the context"),
        ({"steps": [], "credentials": {"username": "a", "password": "b"}}, "invalid_request", "registry"),
        ({"steps": [], "context": ["00000000-0000-0000-0000-000000000000"]}, "invalid_request", "no upload"),
        ({"dockerfile": "FROM base\nONBUILD RUN true"}, "unsupported_instruction", "Line 2: ONBUILD"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(api, name, body, code, cause):
    before = ok(api.get("/image-builds"))["items"]

    response = api.post("/images", json={"name": name, **body})

    assert refusal(response) == (422, code) and cause in response.json()["message"]
    assert ok(api.get("/image-builds"))["items"] == before
