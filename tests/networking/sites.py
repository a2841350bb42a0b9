"""What a test host serves: files over HTTP and HTTPS, and a port on which the server speaks first."""

import asyncio
import base64
import contextlib
import functools
import json
import socketserver
import subprocess
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler

import asyncssh
from anyio.from_thread import start_blocking_portal

GREETING_PORT = 3306
TOKEN = "opens-what-is-private"


class _Web(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(request := {"path": self.path, "headers": dict(self.headers)})
        login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if self.path.startswith("/private/") and self.headers["Authorization"] != f"Basic {login}":
            self.wfile.write(b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
        elif self.path.startswith("/echo"):
            body = json.dumps(request).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        elif self.path.startswith("/zeros/"):
            mib, block = int(self.path.removeprefix("/zeros/")), bytes(2**20)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (mib * 2**20))
            for _ in range(mib):
                self.wfile.write(block)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


class _Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"welcome\n")
        for line in self.rfile:
            self.wfile.write(line.upper())


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener, handler, requests, tls=None):
        socketserver.BaseServer.__init__(self, listener.getsockname(), handler)
        self.socket, self.requests, self._tls = listener, requests, tls

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError), self._tls.wrap_socket(request, True) if self._tls else request as stream:
            super().finish_request(stream, client_address)


def serve(listener, handler, undo, requests=None, tls=None):
    server = _Server(listener, handler, requests, tls)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    undo.callback(server.shutdown)


class _OpenToAll(asyncssh.SSHServer):
    def begin_auth(self, username):
        return False


@contextlib.contextmanager
def git_over_ssh(listener, repository):
    """Whatever a client asks for, it gets a fetch of `repository`."""

    async def copy(source, target):
        while data := await source.read(65536):
            target.write(data)

    async def upload_pack(session):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        git = await asyncio.create_subprocess_exec("git", "upload-pack", repository, **pipes)
        feeding = asyncio.create_task(copy(session.stdin, git.stdin))
        await copy(git.stdout, session.stdout)
        feeding.cancel()
        session.exit(await git.wait())

    async def listen():
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        options = {"server_host_keys": keys, "process_factory": upload_pack, "encoding": None}
        return await asyncssh.listen(sock=listener, server_factory=_OpenToAll, **options)

    with start_blocking_portal() as portal:
        server = portal.call(listen)
        try:
            yield
        finally:
            portal.call(server.close)


class Site:
    def __init__(self, host, tls, files, undo):
        self.host = host
        self.requests = []
        web = functools.partial(_Web, directory=files)
        serve(host.listen(80), web, undo, self.requests)
        serve(host.listen(443), web, undo, self.requests, tls)
        serve(host.listen(GREETING_PORT), _Greeter, undo)


def publish(files):
    """A page, a Python package, a Debian package and a git repository, each the smallest that its client takes."""
    (files / "hello").write_text("hello")
    (files / "simple/sample").mkdir(parents=True)
    with zipfile.ZipFile(files / "simple/sample/sample-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "print('from pip')")
        wheel.writestr("sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        wheel.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("sample-1.0.dist-info/RECORD", "")
    script = r"""
        mkdir -p debian package/DEBIAN package/usr/share work
        echo 'from apt' >package/usr/share/sample
        printf 'Package: sample\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: sample\n' >control
        cp control package/DEBIAN
        dpkg-deb --build package debian/sample.deb
        printf 'Filename: ./sample.deb\nSize: %s\nSHA256: %s\n' $(stat -c %s debian/sample.deb) \
            $(sha256sum <debian/sample.deb | cut -c -64) | cat control - >debian/Packages
        cd work
        git init -q -b main
        echo 'from git' >README
        git add .
        git -c user.name=nobody -c user.email=nobody@example.com commit -qm first
        git clone -q --bare . ../sample.git
        git -C ../sample.git update-server-info
        echo 'alias hello=true' >.bashrc
        git add .
        git -c user.name=nobody -c user.email=nobody@example.com commit -qm second
        git clone -q --bare . ../private/dotfiles.git
        git -C ../private/dotfiles.git update-server-info
        cp -r ../sample.git ../private
    """
    subprocess.run(["sh", "-ec", script], cwd=files, check=True, capture_output=True, umask=0o022)
