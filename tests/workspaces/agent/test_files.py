import io
import random
import socket
import tarfile

import pytest

from tests.support import eventually
from tests.support.api import Workspace, ok, refusal


def tar_of(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def upload_head(stack, target, key, size_bytes):
    connection = socket.create_connection(("127.0.0.1", stack.port), timeout=60)
    head = f"PUT /api/v1{target} HTTP/1.1\nHost: localhost\nAuthorization: Bearer {key}\nContent-Length: {size_bytes}"
    connection.sendall(f"{head}\n\n".replace("\n", "\r\n").encode())
    return connection


def test_a_file_goes_up_comes_down_and_is_deleted(any_box):
    content = random.Random(1).randbytes(3 * 2**20 + 1)
    entry = any_box.write("new folder/ü.bin", content)
    assert (entry["size_bytes"], entry["owner"], entry["mode"]) == (len(content), "user", "0644")
    assert any_box.read("new folder/ü.bin") == content
    assert any_box.read("new folder/ü.bin", offset=2**20, length=5) == content[2**20 :][:5]
    assert any_box.delete("/files", path=entry["path"]).status_code == 204
    assert refusal(any_box.get("/files", path=entry["path"])) == (404, "file_not_found")


def test_a_download_cannot_run_in_a_browser(box):
    box.write('a"\n.html', b"<script>")
    headers = box.get("/files", path=box.path('a"\n.html')).headers
    assert headers["Content-Disposition"].startswith("attachment")
    assert (headers["Content-Security-Policy"], headers["Content-Length"]) == ("sandbox", "8")


def test_files_without_a_size_can_be_read(box):
    box.write("empty", b"")
    assert box.read("empty") == b""
    assert b"Pid:" in box.read("/proc/self/status")


def test_a_write_keeps_the_mode_and_follows_a_link(box):
    box.sh("echo old >script; chmod 750 script; ln -s script link")
    box.write("link", b"new")
    box.write("link", b"er", append=True)
    assert box.sh("stat -c '%a %F' script link; cat script") == "750 regular file\n777 symbolic link\nnewer"


def test_files_are_used_with_the_rights_of_the_user(box):
    assert refusal(box.put("/files", b"x", path="/etc/mine")) == (403, "permission_denied")
    assert refusal(box.get("/files", path="/etc/shadow")) == (403, "permission_denied")
    assert box.write("/etc/mine", b"x", user="root")["owner"] == "root"


def test_what_is_not_a_file_is_refused_and_blocks_nothing(box):
    box.sh("mkfifo pipe")
    for path in (box.folder, box.path("pipe"), "/dev/zero"):
        assert box.get("/files", path=path).is_client_error
        assert box.put("/files", b"x", path=path).is_client_error


def test_an_aborted_upload_leaves_the_old_file(stack, box):
    box.write("kept", b"old")
    with upload_head(stack, f"{box.url}/files?path={box.path('kept')}", stack.api_key, 2**30) as connection:
        connection.sendall(bytes(2**20))
        eventually(lambda: box.sh("find . -size +100k"))
        assert box.read("kept") == b"old"
    eventually(lambda: box.sh("ls -A") == "kept\n")
    assert box.read("kept") == b"old"


@pytest.mark.parametrize(("key", "size_bytes", "status"), [("wrong", 2**30, b"401"), (None, 2**41, b"413")])
def test_an_upload_is_refused_before_its_body(stack, box, key, size_bytes, status):
    with upload_head(stack, f"{box.url}/files?path=big", key or stack.api_key, size_bytes) as connection:
        assert connection.recv(100).split()[1] == status


def test_folders_are_made_listed_moved_and_removed(box):
    assert ok(box.post("/files/mkdir", path=box.path("a/b"), mode="700"))["permissions"] == "drwx------"
    box.write("a/b/c", b"")
    box.write("d", b"")
    ok(box.post("/files/link", path=box.path("e"), target="a"))
    first = ok(box.get("/files/list", path=box.folder, depth=3, limit=3))
    rest = ok(box.get("/files/list", path=box.folder, depth=3, cursor=first["next_cursor"]))
    assert [entry["name"] for entry in first["items"] + rest["items"]] == list("abcde")
    assert (rest["next_cursor"], rest["items"][-1]["target_type"]) == (None, "directory")

    assert box.post("/files/move", path=box.path("a/b/c"), destination=box.path("d")).status_code == 409
    ok(box.post("/files/move", path=box.path("d"), destination=box.path("a/d")))
    change = {"path": box.path("a/d"), "mode": "755", "modified_at": "2020-01-02T03:04:05Z"}
    ok(box.api.patch(f"{box.url}/files", json=change))
    entry = ok(box.get("/files/stat", path=box.path("a/d")))
    assert (entry["mode"], entry["modified_at"]) == ("0755", "2020-01-02T03:04:05Z")

    assert box.delete("/files", path=box.path("a")).status_code == 409
    ok(box.delete("/files", path=box.path("a"), recursive=True))
    assert box.sh("ls") == "e\n"


def test_search_by_name_and_content(any_box):
    box = any_box
    box.write("src/a.py", "\ufeffone\r\nNeedle é\r\n".encode())
    box.write("src/b.bin", b"\0needle")
    box.write(".git/c.py", b"needle")
    assert [entry["name"] for entry in ok(box.get("/files/find", path=box.folder, pattern="*.py"))["items"]] == ["a.py"]
    found = ok(box.get("/files/grep", path=box.folder, pattern="^needle .$", regex=True, ignore_case=True))
    assert found["items"] == [{"path": box.path("src/a.py"), "line": 2, "column": 1, "text": "Needle é"}]
    ok(box.post("/files/replace", paths=[box.path("src/a.py")], pattern="one\nNeedle", replacement="1\n2"))
    assert box.read("src/a.py") == "\ufeff1\r\n2 é\r\n".encode()


def test_a_bad_or_runaway_pattern_is_an_error(box):
    box.write("text", b"a" * 100 + b"!")
    assert box.get("/files/grep", path=box.folder, pattern="(", regex=True).status_code == 422
    slow = box.get("/files/grep", path=box.folder, pattern="(a+)+$", regex=True, timeout_s=0.5)
    assert refusal(slow)[1] == "timeout"


def test_a_watch_reports_changes_in_new_folders_too(any_box):
    with any_box.events("GET", "/files/watch", params={"path": any_box.folder, "recursive": True}) as events:
        assert next(events)["type"] == "started"
        any_box.write("file", b"x")
        any_box.sh("mkdir -p a/b; touch a/b/c; rm file")
        seen = set()
        while not {("write", "file"), ("create", "a/b/c"), ("remove", "file")} <= seen:
            event = next(events)
            seen.add((event["type"], event["name"]))
    assert not any("draft" in name for _, name in seen)


def test_a_folder_travels_as_tar(any_box):
    box = any_box
    box.sh("mkdir -p from/empty from/skip; cd from; seq 99999 >run; chmod 755 run; ln -s run link; touch skip/x")
    archive = ok(box.get("/files/tar", path=box.path("from"), exclude="skip", compress=True))
    assert ok(box.put("/files/tar", archive, path=box.path("to"))) == {"entries": 3}
    assert box.sh("cd to; cmp run ../from/run; ls -F") == "empty/\nlink@\nrun*\n"


@pytest.mark.parametrize("body", [b"", b"not a tar", tar_of({"a": bytes(9000)})[:5000], tar_of({"../out": b"x"})])
def test_a_bad_tar_is_refused(box, body):
    assert box.put("/files/tar", body, path=box.path("to")).status_code == 422
    assert box.sh("find . -type f") == ""


def test_a_full_disk_is_named_and_can_be_cleared(api, make_workspace, runtime):
    box = Workspace(api, make_workspace(runtime=runtime, disk_gib=1))
    box.write("kept", b"old")
    box.sh("fallocate -l $(($(df -B1 --output=avail . | tail -1) - 2**20)) filler")
    assert refusal(box.put("/files", bytes(4 * 2**20), path="kept"))[1] == "disk_full"
    assert "No space left" in box.run("cat /dev/zero >more")["stderr"]
    box.nap()
    assert box.read("kept") == b"old"
    ok(box.delete("/files", path="filler"))
    box.write("kept", bytes(4 * 2**20))


def test_the_longest_path_fits_in_a_url(box):
    assert refusal(box.get("/files", path="𝄞" * 4096)) == (422, "invalid_request")
