"""A workspace as these tests use it: through REST alone."""

import contextlib
import json
import posixpath


def ok(response):
    assert response.is_success, f"{response.status_code} {response.text}"
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    return response.json() if is_json and response.content else response.content


def refusal(response):
    """The status and the code."""
    assert response.json()["message"]
    return response.status_code, response.json()["code"]


class Workspace:
    def __init__(self, api, made, folder="/home/user"):
        self.api, self.made, self.folder = api, made, folder
        self.url = f"/workspaces/{made['id']}"

    def inside(self, folder):
        ok(self.post("/files/mkdir", path=folder))
        return Workspace(self.api, self.made, folder)

    def path(self, name):
        return posixpath.join(self.folder, name)

    def get(self, route="", /, **query):
        return self.api.get(self.url + route, params=query)

    def delete(self, route, /, **query):
        return self.api.delete(self.url + route, params=query)

    def post(self, route, /, key=None, **body):
        return self.api.post(self.url + route, json=body, headers={"Idempotency-Key": key} if key else {})

    def put(self, route, content, /, **query):
        return self.api.put(self.url + route, content=content, params=query)

    def run(self, command, **body):
        return ok(self.post("/exec", command=command, **{"cwd": self.folder, **body}))

    def sh(self, command, **body):
        """The output of a command that must succeed."""
        result = self.run(command, **body)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def start(self, command, **body):
        """The route of a command that runs in the background."""
        return f"/commands/{ok(self.post('/commands', command=command, cwd=self.folder, **body))['id']}"

    def write(self, name, content, **query):
        return ok(self.put("/files", content, path=self.path(name), **query))

    def read(self, name, **query):
        return ok(self.get("/files", path=self.path(name), **query))

    @contextlib.contextmanager
    def events(self, method, route, **request):
        with self.api.stream(method, self.url + route, **request) as response:
            assert response.status_code == 200, response.read()
            # Not `iter_lines`, which also splits at the separators that Unicode knows.
            yield map(json.loads, _lines(response.iter_bytes()))

    def nap(self):
        """Suspend. The next call wakes it."""
        assert ok(self.api.post(f"{self.url}/suspend"))["state"] == "suspended"


def _lines(chunks):
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
