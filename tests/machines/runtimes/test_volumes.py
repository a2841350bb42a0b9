"""A volume is a real disk with a life of its own."""

import pytest

from tests.support.api import ok, refusal

EXERCISE = """
set -e
touch a; touch a; echo one >a; echo two >>a; mv a b; chmod 640 b; ln -s b link
ln b hard; rm b; echo three >>hard; mv hard b
flock lock sh -c '! flock -n lock true'
sudo chown 12:34 lock
git init -q repo; git -C repo -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
python3 -c "
import sqlite3
writer, reader = sqlite3.connect('db'), sqlite3.connect('db')
assert writer.execute('pragma journal_mode=wal').fetchone() == ('wal',)
writer.executescript('create table t(x); insert into t values (42)')
assert reader.execute('select x from t').fetchone() == (42,)"
"""
INSPECT = """
cat link; stat -c '%a %U %h' b; stat -c %u:%g lock; git -C repo log --format=%s
python3 -c "import sqlite3; print(*sqlite3.connect('db').execute('select x from t').fetchone())"
"""


def test_a_volume_acts_like_a_local_disk_and_moves_whole(api, volume, new_box, runtime):
    first = new_box(volumes=[{"volume": volume}])
    first.sh(EXERCISE, cwd="/data")
    ok(api.delete(first.url))

    relative = {"container": "gvisor", "gvisor": "container"}.get(runtime, runtime)
    second = new_box(runtime=relative, volumes=[{"volume": volume, "path": "/mnt/moved"}])

    assert second.sh(INSPECT, cwd="/mnt/moved") == "one\ntwo\nthree\n640 user 1\n12:34\nfirst\n42\n"


def test_attach_grow_and_detach_are_live_or_offer_a_restart(api, volume, new_box, capabilities):
    box, live = new_box(), capabilities["live_volumes"]
    route = f"{box.url}/volumes/{volume}"
    box.sh("sleep 1000 >/dev/null 2>&1 &")
    if not live:
        assert refusal(api.put(route, json={"path": "/data"})) == (409, "restart_required")
        assert box.sh("pgrep -c sleep") == "1\n"

    ok(api.put(route, json={"path": "/data", "restart": not live}))
    box.sh("echo kept >/data/note")
    ok(api.patch(f"/volumes/{volume}", json={"size_gib": 2, "restart": not live}))
    assert int(box.sh("df --output=size -BM /data | tr -dc 0-9")) > 1900
    ok(api.delete(route, params={"restart": not live}))

    assert box.sh("ls /data; pgrep -c sleep; true") == f"{int(live)}\n"
    box.nap()
    ok(api.put(route, json={"path": "/again", "restart": not live}))
    assert box.read("/again/note") == b"kept\n"


def test_many_workspaces_read_one_volume_and_none_can_write(api, volume, new_box):
    writer = new_box(volumes=[{"volume": volume}])
    writer.sh("echo weights >/data/model")
    ok(api.delete(writer.url))

    readers = [new_box(volumes=[{"volume": volume, "read_only": True}]) for _ in range(2)]
    readers[0].nap()

    for reader in readers:
        assert "Read-only" in reader.run("mount -o remount,rw /data; echo x >/data/model", user="root")["stderr"]
        assert reader.sh("cat /data/model") == "weights\n"
    assert refusal(api.post("/workspaces", json={"volumes": [{"volume": volume}]})) == (409, "volume_in_use")


@pytest.mark.parametrize(("runtime", "family"), [("gvisor", "microvm"), ("microvm", "container")])
def test_a_volume_of_the_other_family_is_refused(api, runtime, family):
    volume = ok(api.post("/volumes", json={"size_gib": 1, "runtime": family}))["id"]
    response = api.post("/workspaces", json={"runtime": runtime, "volumes": [{"volume": volume}]})
    api.delete(f"/volumes/{volume}")

    assert refusal(response) == (409, "volume_family")
