import pytest
from e2b import Volume
from e2b.exceptions import NotFoundException, VolumeException


def test_a_volume_is_filled_from_outside_and_used_in_a_sandbox(team, create):
    volume = Volume.create("shared")
    volume.make_dir("/a/b", force=True)
    assert volume.write_file("/a/b/in", "given", mode=0o600).mode == 0o600
    with pytest.raises(VolumeException):
        volume.write_file("/a/b/in", "other", force=False)

    made = create(volume_mounts={"/mnt/v": volume})
    made.commands.run("cp /mnt/v/a/b/in /mnt/v/a/out")
    assert [entry.path for entry in volume.list("/", depth=2)] == ["/a", "/a/b", "/a/out"]
    with pytest.raises(NotFoundException):
        volume.read_file("/../../etc/passwd")
    made.kill()

    assert Volume.connect(volume.volume_id).read_file("a/out") == "given"
    volume.remove("/a")
    assert not volume.exists("/a") and Volume.destroy(volume.volume_id) and Volume.list() == []
