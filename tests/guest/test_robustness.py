"""What keeps a workspace awake, and what its agent outlives."""

import pytest

from machines.errors import GuestError, GuestUnreachable
from tests.support import eventually


def busy(guest):
    return guest.ask("activity")["busy"]


def test_commands_and_a_busy_cpu_keep_it_awake_and_polling_does_not(own_guest):
    guest = own_guest
    started = guest.ask("commands.start", command="sleep 600")
    assert "command: sleep 600" in busy(guest)
    assert not guest.ask("quiesce", if_idle_s=0)["quiesced"]
    guest.ask("commands.signal", id=started["id"], signal="KILL")
    guest.ask("commands.start", command="sleep 600", keep_awake=False)

    guest.ask("terminals.create", name="build", command=["sha1sum", "/dev/zero"])
    eventually(lambda: busy(guest) == ["busy CPU: sha1sum"])
    guest.ask("terminals.close", name="build")
    eventually(lambda: not busy(guest))

    def polled_and_idle():
        for op in ("commands.list", "terminals.list", "sessions.list", "ports.list", "services.list", "metrics"):
            guest.ask(op)
        return guest.ask("quiesce", if_idle_s=1)["quiesced"]

    eventually(polled_and_idle)
    with pytest.raises(GuestUnreachable):
        guest.run("true")


def test_the_agent_outlives_signals_and_the_loss_of_every_file(own_guest):
    guest = own_guest
    guest.ask("terminals.create", name="main")
    guest.output("true", session="main")
    guest.run("for s in HUP INT TERM; do kill -$s 1; done; kill -9 -1", user="root")
    assert guest.output("echo ok", session="main") == "ok"
    eventually(lambda: not guest.ask("terminals.list")["items"])

    assert guest.run("rm -rf /* 2>&1 | tail -1", user="root", timeout_s=200)["reason"] == "exited"
    with pytest.raises(GuestError) as caught:
        guest.run("true", user="root")
    assert caught.value.code == "no_shell"
    probe = ["/.roost/bin/run", "this"]
    assert guest.output(probe, user="root").startswith("The Zen")
    assert guest.output(probe, user="root", pty={}).startswith("The Zen")
    guest.suspend()
    guest.start()
    assert guest.ask("metrics")["disk_total_bytes"]


def test_commands_run_beside_busy_loops_and_on_a_full_disk(own_guest):
    guest = own_guest
    loops = guest.ask("commands.start", command="while :; do :; done & while :; do :; done")
    assert guest.output("echo ok") == "ok"
    guest.ask("commands.signal", id=loops["id"], signal="KILL")

    guest.run("for size in 1G 256M 16M 1M 4K; do while fallocate -l $size /fill$((++n)); do :; done; done", user="root")
    result = guest.run("seq 500000", session="main")
    assert result["stdout"].startswith(b"1\n") and result["stdout_tail"].endswith(b"\n500000\n")
    assert guest.ask("terminals.create", name="main")["pid"]


@pytest.mark.slow
def test_old_results_give_way_and_their_ids_never_run_again(own_guest):
    guest = own_guest
    guest.run(["true"], id="first")
    large = guest.run("seq 50000", max_output_bytes=2**20)
    for _ in range(20):
        guest.run("seq 50000")
    assert guest.ask("commands.wait", id=large["id"], max_output_bytes=2**20) == large
    for _ in range(500):
        guest.run(["true"])
    with pytest.raises(GuestError) as caught:
        guest.run(["true"], id="first")
    assert caught.value.code == "expired"
    assert guest.output("ls /var/log/roost", user="root") == ""
