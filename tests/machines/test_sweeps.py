"""One bad item does not stop a sweep."""

from machines.images import collection, layers
from machines.images.records import RECORD
from machines.layout import Layout
from machines.network import authority
from machines.peers.gateway import Peer, PeerGateway


def test_a_damaged_image_record_does_not_stop_the_collection(tmp_path, caplog):
    layout = Layout(tmp_path)
    for key in ("pulled-damaged", "pulled-unused"):
        layout.image(key).mkdir(parents=True)
    (layout.image("pulled-damaged") / RECORD).write_text("{")
    stuck, unused = (layers.caches_folder(layout) / "team-1" / name for name in ("a", "b"))
    stuck.mkdir(parents=True)  # which cannot be unlinked
    unused.touch()

    collection.collect(layout, lambda: ({"pulled-damaged"}, set()))

    assert [folder.name for folder in layout.image("").iterdir()] == ["pulled-damaged"]
    assert not unused.exists()
    assert "pulled-damaged" in caplog.text
    assert str(stuck) in caplog.text


def test_a_damaged_certificate_does_not_keep_other_hosts_off_the_roster(caplog):
    gateway = PeerGateway(authority.create(), {}, None)
    good = Peer("good", "", authority.certificate(authority.create()))

    gateway.set_roster([Peer("damaged", "", "not a certificate"), good])

    assert list(gateway._roster.values()) == [good]
    assert "damaged" in caplog.text
