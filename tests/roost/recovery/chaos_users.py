"""Users who keep a record of what they were promised, and check it."""

import random
import time
from collections import Counter

import httpx

STUCK_AFTER_S = 300
TRY_AGAIN = ("snapshot_in_progress", "restore_in_progress")
OPERATIONS = {"put": 5, "append": 5, "check": 3, "suspend": 4, "resume": 2, "restart": 2, "archive": 1, "replace": 2}
OPERATIONS |= {"fork": 1, "snapshot": 1, "restore": 2}


class User:
    """Has one workspace at a time, and a volume that passes from each to the next."""

    def __init__(self, api, name, runtime, seed):
        self.api, self.name, self.runtime = api, name, runtime
        self.random = random.Random(seed)
        self.files = {}
        self.tally = Counter()
        self.route = None
        self.saved = None
        """Its snapshot's id, and the files that it had then."""
        self._serial = 0

    def request(self, method, path, *, done_if=(), **options):
        """Asks until it is answered, as a careful client would. `done_if` has the codes that a repeat may get."""
        deadline = time.monotonic() + STUCK_AFTER_S
        headers = {"Idempotency-Key": self._unique()}
        while True:
            try:
                response = self.api.request(method, path, headers=headers, **options)
                if response.is_success:
                    return response
                trouble = f"{response.status_code} {response.text}"
                if (code := response.json()["code"]) in done_if:
                    return response
                if code == "workspace_failed":  # a step may fail with a reason, if a start then finds every file
                    self.tally[f"failed: {response.json()['message'][:80]}"] += 1
                    self.api.post(f"/workspaces/{response.json()['id']}/start")
                assert response.status_code in (429, 503) or code in TRY_AGAIN, f"{method} {path}: {trouble}"
            except httpx.TransportError as error:
                trouble = repr(error)
            assert time.monotonic() < deadline, f"{method} {path} is stuck: {trouble}"
            self.tally["retries"] += 1
            time.sleep(0.5)

    def begin(self):
        volume = {"name": self.name, "size_gib": 1, "runtime": self.runtime}
        self.request("POST", "/volumes", json=volume, done_if=["name_taken"])
        self._create()

    def act(self):
        [operation] = self.random.choices(list(OPERATIONS), OPERATIONS.values())
        getattr(self, operation)()
        self.tally[operation] += 1

    def end(self):
        self.check()
        self._delete()
        self.request("DELETE", f"/volumes/{self.name}", done_if=["not_found"])

    def put(self):
        path, content = self._path("put"), self.random.randbytes(self.random.randrange(20_000)).hex()
        self.request("PUT", f"{self.route}/files", params={"path": path}, content=content)
        self.files[path] = content

    def append(self):
        """A retry must not append twice."""
        path, line = self._path("log"), self._unique()
        result = self.request("POST", f"{self.route}/exec", json={"command": f"echo {line} >>{path}"}).json()
        assert result["exit_code"] == 0, result
        self.files[path] = f"{self.files.get(path, '')}{line}\n"

    def check(self, route=None):
        for path, content in self.files.items():
            found = self.request("GET", f"{route or self.route}/files", params={"path": path}).text
            assert found == content, f"{path} of {route or self.route} is {found[-200:]!r}, not {content[-200:]!r}"

    def suspend(self):
        self._move("suspend", "suspended")

    def resume(self):
        self._move("resume", "running")

    def restart(self):
        self._move("stop", "stopped")
        self._move("start", "running")

    def archive(self):
        self._move("archive", "archived")
        self.resume()

    def replace(self):
        self.check()
        self._delete()
        self._create()

    def fork(self):
        """The child has all that its parent was promised, and what it writes stays its own."""
        [child] = self.request("POST", f"{self.route}/fork").json()["items"]
        route = f"/workspaces/{child['id']}"
        self.check(route)
        for path in self.files:
            self.request("PUT", f"{route}/files", params={"path": path}, content="the child's")
        self.request("DELETE", route, done_if=["not_found"])
        self.check()

    def snapshot(self):
        self._delete_snapshots()
        name = self._unique()
        self.request("POST", f"{self.route}/snapshots", json={"name": name}, done_if=["name_taken"])
        self._wait("its snapshot", lambda: self._snapshots()[name]["state"] != "creating")
        if (taken := self._snapshots()[name])["state"] == "ready":
            self.saved = taken["id"], dict(self.files)
        else:  # it says that it failed, and so promises nothing
            self.tally[f"snapshot failed: {taken['reason'][:80]}"] += 1

    def restore(self):
        if not self.saved:
            self.snapshot()
            self.put()
        if self.saved:
            snapshot_id, files = self.saved
            self.request("POST", f"{self.route}/restore", json={"snapshot": snapshot_id})
            later, self.files = self.files.keys() - files.keys(), dict(files)
            for path in later:
                found = self.request("GET", f"{self.route}/files", params={"path": path}, done_if=["file_not_found"])
                assert found.status_code == 404, f"{path} of {self.route} has outlived a restore"
            self.check()

    def _snapshots(self):
        listed = self.request("GET", "/snapshots", params={"label": f"user={self.name}"}).json()["items"]
        return {each["name"]: each for each in listed}

    def _delete_snapshots(self):
        self.saved = None
        for snapshot in self._snapshots().values():
            self.request("DELETE", f"/snapshots/{snapshot['id']}", done_if=["not_found"])

    def _wait(self, what, is_done):
        deadline = time.monotonic() + STUCK_AFTER_S
        while not is_done():
            assert time.monotonic() < deadline, f"{self.route} is stuck in {what}"
            time.sleep(0.5)

    def _move(self, action, state):
        assert self.request("POST", f"{self.route}/{action}").json()["state"] == state

    def _create(self):
        body = {"runtime": self.runtime, "memory_mib": 256, "disk_gib": 2, "volumes": [{"volume": self.name}]}
        body["labels"] = {"user": self.name}  # which its snapshots inherit
        self.route = f"/workspaces/{self.request('POST', '/workspaces', json=body).json()['id']}"

    def _delete(self):
        self.request("DELETE", self.route, done_if=["not_found"])
        self._wait("its delete", lambda: not self.request("GET", f"/volumes/{self.name}").json()["attachments"])
        self._delete_snapshots()
        self.files = {path: content for path, content in self.files.items() if path.startswith("/data/")}

    def _path(self, kind):
        return f"{self.random.choice(['/home/user', '/data'])}/{kind}{self.random.randrange(2)}"

    def _unique(self):
        self._serial += 1
        return f"{self.name}-{self._serial}"
