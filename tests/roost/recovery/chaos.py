"""Users who keep a record of what they were promised, while Roost's processes are killed around them."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.roost.recovery import host

VICTIMS = ("web", "worker", "relay", "beat", "redis", "postgres", "egress")
STUCK_AFTER_S = 300
OPERATIONS = {"put": 5, "append": 5, "check": 3, "suspend": 4, "resume": 2, "restart": 2, "archive": 1, "replace": 2}


class User:
    """Has one workspace at a time, and a volume that passes from each to the next."""

    def __init__(self, api, name, runtime, seed):
        self.api, self.name, self.runtime = api, name, runtime
        self.random = random.Random(seed)
        self.files = {}
        self.tally = Counter()
        self.route = None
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
                assert response.status_code == 503, f"{method} {path}: {trouble}"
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

    def check(self):
        for path, content in self.files.items():
            found = self.request("GET", f"{self.route}/files", params={"path": path}).text
            assert found == content, f"{path} of {self.route} has lost a write"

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

    def _move(self, action, state):
        assert self.request("POST", f"{self.route}/{action}").json()["state"] == state

    def _create(self):
        body = {"runtime": self.runtime, "memory_mib": 256, "disk_gib": 2, "volumes": [{"volume": self.name}]}
        self.route = f"/workspaces/{self.request('POST', '/workspaces', json=body).json()['id']}"

    def _delete(self):
        self.request("DELETE", self.route, done_if=["not_found"])
        deadline = time.monotonic() + STUCK_AFTER_S
        while self.request("GET", f"/volumes/{self.name}").json()["attachments"]:
            assert time.monotonic() < deadline, f"{self.route} is stuck in its delete"
            time.sleep(0.5)
        self.files = {path: content for path, content in self.files.items() if path.startswith("/data/")}

    def _path(self, kind):
        return f"{self.random.choice(['/home/user', '/data'])}/{kind}{self.random.randrange(2)}"

    def _unique(self):
        self._serial += 1
        return f"{self.name}-{self._serial}"


def run(stack, runtimes, operations, kills, seed):
    """The seed fixes each user's operations and the order of the victims. Where a kill lands is up to the scheduler."""
    dice = random.Random(seed)
    users = [User(stack.client(), f"user{at}", name, dice.random()) for at, name in enumerate(runtimes)]
    turns, taken, failed = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def work(user):
        try:
            user.begin()
            while turns.acquire() and not (failed.is_set() or over.is_set()):
                taken.release()
                user.act()
            user.end()
        except BaseException:
            failed.set()
            taken.release(operations)
            raise

    over, killed = threading.Event(), Counter()
    victims = [name for _ in range(kills) for name in dice.sample(VICTIMS, len(VICTIMS))][:kills]
    with ThreadPoolExecutor(len(users)) as threads:
        working = [threads.submit(work, user) for user in users]
        try:
            for victim in victims:
                turns.release(operations // kills)
                for _ in range(operations // kills):
                    taken.acquire()
                if failed.is_set():
                    break
                time.sleep(dice.random() * 0.3)  # the last operations of this round are under way
                while not host.kill(stack, victim):
                    assert stack.running
                    time.sleep(0.2)
                killed[f"kill {victim}"] += 1
        finally:
            over.set()
            turns.release(len(users))
    for future in working:
        future.result()
    return sum((user.tally for user in users), killed)
