"""OpenSSH's own programs against the stack's gateway, with none of the developer's keys or settings."""

import secrets
import subprocess

import pytest

from tests.support import temporary_workspace


class Laptop:
    def __init__(self, stack, folder, kind="ed25519"):
        self.key = folder / f"key-{secrets.token_hex(4)}"
        subprocess.run(
            ["ssh-keygen", "-q", "-t", *kind.split(), "-N", "", "-C", "me@laptop", "-f", self.key], check=True
        )
        self.public_key = self.key.with_suffix(".pub").read_text()
        with stack.client() as api:
            gateway = api.get("/ssh").json()
        known_hosts, self.config = self.key.with_suffix(".hosts"), self.key.with_suffix(".config")
        known_hosts.write_text(f"[127.0.0.1]:{gateway['port']} {gateway['host_key']}\n")
        self.config.write_text(
            f"HostName 127.0.0.1\nPort {gateway['port']}\nIdentityFile {self.key}\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nBatchMode yes\nUserKnownHostsFile {known_hosts}\nStrictHostKeyChecking yes\n"
        )
        self.ssh_command = f"ssh -F {self.config}"

    def register(self, api, **fields):
        response = api.post("/ssh-keys", json={"public_key": self.public_key, **fields})
        assert response.status_code == 201, response.text
        return response.json()

    def argv(self, program, *arguments):
        return [program, "-F", str(self.config), *map(str, arguments)]

    def run(self, *argv, stdin=b""):
        return subprocess.run(self.argv(*argv), input=stdin, capture_output=True, timeout=120)

    def output(self, *argv, stdin=b""):
        done = self.run(*argv, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="package")
def new_laptop(stack, tmp_path_factory):
    return lambda kind="ed25519": Laptop(stack, tmp_path_factory.mktemp("laptop"), kind)


@pytest.fixture(scope="package")
def laptop(new_laptop, api):
    laptop = new_laptop()
    laptop.register(api)
    return laptop


@pytest.fixture(scope="module")
def workspace(api, runtime):
    with temporary_workspace(api, runtime=runtime) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def target(workspace):
    return f"{workspace['name']}@roost"
