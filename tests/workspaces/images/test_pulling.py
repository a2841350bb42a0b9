"""Pulls: what is downloaded, who may have it, what it counts toward, and when it goes."""

import os
import subprocess
import tarfile

import pytest

from tests.support import scratch
from tests.support.api import ok, refusal
from tests.workspaces.images import making
from tests.workspaces.images.conftest import stored
from tests.workspaces.images.making import entry, folder
from tests.workspaces.images.registry import LOGIN, serving


def unique_layer():
    return making.tar(entry("unique", os.urandom(1000)))


def pull(api, name, reference, **body):
    return api.post("/images", json={"name": name, "reference": reference, **body})


def test_layers_apply_in_order_with_owners_modes_links_and_deletions(api, registry, name, boot):
    first = making.tar(
        *(folder("srv"), folder("srv/old"), entry("srv/old/file"), entry("srv/gone")),
        entry("srv/setuid", b"x", mode=0o4755, uid=1200, gid=50),
        entry("srv/twin", type=tarfile.LNKTYPE, linkname="srv/setuid", mode=0o4755, uid=1200, gid=50),
        entry("dev/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
        making.symlink("var", "/srv"),
    )
    second = making.tar(entry("srv/.wh.gone"), entry("srv/old/.wh..wh..opq"), entry("var/through-a-link"))
    ok(pull(api, name, registry.push(name, [making.busybox(), first, second])))

    listed = boot(name).sh("pwd; id -u; cd /srv; ls . old | xargs; stat -c '%a %u:%g %h' twin")

    assert listed == "/\n0\n.: old setuid through-a-link twin old:\n4755 1200:50 2\n"


def test_many_images_in_one_call_share_their_layers_and_fail_alone(api, other_team, registry, name):
    common = unique_layer()
    references = [registry.push(f"{name}/{number}", [common, unique_layer()]) for number in range(3)]
    items = [{"name": f"{name}:{number}", "reference": each} for number, each in enumerate(references)]
    items += [
        {"name": name, "reference": f"{registry.address}/absent"},
        {"name": "No Name", "reference": references[0]},
    ]

    results = ok(api.post("/image-builds", json={"items": items}))["items"]

    codes = [each["error"] and each["error"]["code"] for each in results]
    assert codes == [None, None, None, "image_not_found", "invalid_request"]
    assert ok(api.get(f"/images/{name}:2"))["source"] == references[2]
    assert registry.downloads(common) == 1
    ok(pull(api, f"{name}:again", references[0]))
    assert registry.downloads(common) == 1


def test_a_private_image_needs_each_teams_own_credentials(image_stack, api, other_team, private_registry, name):
    secret = unique_layer()
    reference = private_registry.push(name, [secret])
    ok(pull(api, name, reference, credentials=LOGIN))

    for credentials in ([], LOGIN | {"password": "wrong"}):
        assert refusal(pull(other_team.api, name, reference, credentials=credentials)) == (422, "bad_credentials")
    assert other_team.api.get(f"/images/{name}").status_code == 404
    assert refusal(other_team.api.post("/workspaces", json={"image": name})) == (422, "unknown_image")

    ok(pull(other_team.api, name, reference, credentials=LOGIN))
    assert private_registry.downloads(secret) == 1
    assert LOGIN["password"] not in api.get("/image-builds").text + scratch.log_tails(image_stack.layout)


def test_naming_a_private_layer_in_a_manifest_does_not_yield_it(api, other_team, registry, private_registry, name):
    secret = unique_layer()
    ok(pull(api, name, private_registry.push(name, [secret]), credentials=LOGIN))
    lookalike = registry.push(name, [secret])
    registry.lose(secret)

    assert pull(other_team.api, name, lookalike).status_code == 422
    assert pull(api, f"{name}-too", lookalike).status_code == 201  # so it was the cache that the other team lacked


def test_pulls_obey_the_operators_rules_and_the_teams(api, registry, name, tmp_path):
    with serving(tmp_path) as unopened:
        assert refusal(pull(api, name, f"{unopened.address}/busybox")) == (422, "registry_blocked")
        assert "/v2/" not in unopened.log

    offline = pull(api, name, f"{registry.address}/busybox", network={"mode": "none"})
    assert refusal(offline) == (422, "registry_blocked")


def test_an_image_counts_until_it_is_deleted_and_its_workspaces_live_on(image_stack, api, registry, name, boot):
    team, before = image_stack.new_team(), stored(image_stack)
    ok(api.patch(f"/admin/teams/{team.team_id}/limits", json={"images": 1}))
    reference = registry.push(name, [making.busybox(), unique_layer()])
    image = ok(pull(team.api, name, reference))
    ok(pull(team.api, name, reference))  # replacing takes no more
    assert refusal(pull(team.api, "second", reference)) == (409, "quota_exceeded")
    box = boot(name, team.api)

    ok(team.api.delete(f"/images/{name}"))

    ok(box.post("/stop"))
    ok(box.post("/start"))
    assert box.sh("wc -c </unique") == "1000\n"
    ok(team.api.delete(box.url))
    held = image_stack.python(f"""
        from billing import quota
        from billing.models import Interval
        from workspaces.worker import images
        images.collect()
        print(sum(quota.in_use({team.team_id!r}).values()))
        print(*((it.storage_gib, bool(it.ended_at)) for it in Interval.objects.filter(subject_id={image["id"]!r})))
    """)
    assert held.splitlines() == ["0", "(1, True)"]
    assert not stored(image_stack) - before


def test_only_an_admin_shares_an_image_or_deletes_a_shared_one(api, other_team, registry, name, boot):
    reference = f"{registry.address}/busybox"
    assert refusal(pull(other_team.api, name, reference, shared=True)) == (403, "forbidden")

    ok(pull(api, name, reference, shared=True))

    assert boot(name, other_team.api).sh("echo shared") == "shared\n"
    assert refusal(other_team.api.delete(f"/images/{name}")) == (403, "forbidden")
    assert refusal(api.delete("/images/base")) == (403, "built_in")
    ok(api.delete(f"/images/{name}"))


@pytest.mark.parametrize("form", ["oci", "docker", "docker, compressed", "oci, zstd layers"])
def test_archives_are_imported(api, name, boot, tmp_path, form):
    archive = tmp_path / "image.tar"
    archive.write_bytes(making.oci_archive([making.busybox(), making.tar(entry("form", form.encode()))], Env=["A=1"]))
    if form != "oci":
        target = f"{form.partition(',')[0]}-archive:{tmp_path / 'converted.tar'}"
        options = ["--dest-compress-format=zstd", "--dest-compress"] if "zstd" in form else []
        subprocess.run(["skopeo", "copy", "--quiet", *options, f"oci-archive:{archive}", target], check=True)
        archive = tmp_path / "converted.tar"
    content = making.compressed(archive.read_bytes()) if "compressed" in form else archive.read_bytes()

    response = api.put(f"/images/Team/{name}:1.0", content=content)

    assert (response.status_code, response.json().get("name")) == (201, f"team/{name}:1.0"), response.text
    assert boot(f"team/{name}:1.0").sh("cat /form; echo $A") == f"{form}1\n"
