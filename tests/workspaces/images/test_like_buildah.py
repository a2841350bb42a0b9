"""The same Dockerfile gives the same files, modes, owners and environment as it does with buildah."""

import json
import subprocess
import tarfile

import pytest

from tests.support.api import ok
from tests.workspaces.images.making import compressed, entry, folder, symlink, tar

CONTEXT = tar(
    entry(".dockerignore", b"# comment\n**/*.log\nsrc/cache\n!src/cache/keep\nsecret*\n"),
    *(folder("src", mode=0o750), folder("src/cache"), folder("src/deep", mode=0o700), folder("src/empty")),
    entry("src/main.py", b"print(1)\n", uid=77, gid=77),
    entry("src/run.sh", b"#!/bin/sh\necho ran\n", mode=0o755),
    entry("src/.hidden", b"h", mode=0o600),
    *(entry("src/deep/a.log"), entry("src/deep/data", b"d"), entry("src/cache/drop"), entry("src/cache/keep", b"k")),
    symlink("src/link", "main.py"),
    *(
        entry("secret.txt"),
        entry("a.txt", b"a"),
        entry("b.txt", b"b"),
        entry("with space", b"s"),
        symlink("alias", "a.txt"),
    ),
    entry("bundle.tar.gz", compressed(tar(folder("pkg", uid=5, gid=6), entry("pkg/file", b"p", uid=5, mode=0o640)))),
)
DOCKERFILES = {
    "variables": r"""
        ARG TAG=latest
        FROM BASE:$TAG
        ARG TAG
        ARG GIVEN=default
        ARG UNSET
        ENV A=1 B="two words" C=three\ four D='$A' E=${UNSET:-fallback} F=${GIVEN:+set}
        ENV A=2 G=$A
        ENV LEGACY some value
        ENV PATH=/opt/$GIVEN:$PATH
        # a comment
        RUN echo "$TAG $GIVEN $A $G" \
            # inside a continuation
            >/variables
        LABEL a=b
        EXPOSE 80
    """,
    "copies": """
        FROM BASE
        WORKDIR /app
        COPY src ./src
        COPY *.txt many/
        COPY a.txt renamed
        COPY b.txt /etc
        COPY ["with space", "/app/with space"]
        COPY alias followed
        WORKDIR sub
        COPY . .
    """,
    "owners": """
        FROM BASE
        COPY --chown=app:staff src /owned/src
        COPY --chown=42 --chmod=600 a.txt /numeric
        RUN cp /bin/busybox /setuid && chown app /setuid && chmod 4711 /setuid && ln /setuid /twin && mkfifo /fifo
        USER app
        WORKDIR /home/app
        RUN id >id && mkdir -m 2770 shared && echo "$HOME" >home
    """,
    "stages": """
        FROM BASE AS first
        ENV INHERITED=yes
        RUN mkdir -p /out/sub && echo built >/out/sub/file && chown -R 12:34 /out/sub && ln -s sub/file /out/link
        FROM BASE AS unused
        RUN echo unused >/unused
        FROM first AS second
        RUN echo $INHERITED >/out/second && rm /bin/vi
        FROM scratch
        ENV PATH=/bin
        COPY --from=second /bin /bin
        COPY --from=second /out /result
        COPY --from=0 --chown=7:8 /out/sub/file /single
    """,
    "archives": """
        FROM BASE
        ADD bundle.tar.gz /unpacked/
        COPY bundle.tar.gz /packed/
        ADD a.txt /plain
        SHELL ["/bin/sh", "-eu", "-c"]
        RUN echo $- | tr -dc eu | wc -c >/flags; rm -r /home
        RUN ["/bin/touch", "/$NOT_EXPANDED"]
        CMD ["sleep", "1"]
    """,
}
# Without what either runtime mounts or writes while it runs.
LIST = r"""
cd /; find $(ls -A | grep -vxE 'proc|sys|dev|run|tmp|lost.found|.roost') ! -path etc ! -path 'etc/host*' \
    ! -path etc/resolv.conf | sort | while read -r path; do
    [ -L "$path" ] && [ "${path%/*}" = bin ] && echo "$path" && continue
    stat -c '%N %F %a %u:%g' "$path"
    if [ -f "$path" ] && [ ! -L "$path" ]; then stat -c %h "$path"; md5sum <"$path"; fi
done
"""


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    home = tmp_path_factory.mktemp("buildah")
    (home / "context.tar").write_bytes(CONTEXT)
    with tarfile.open(home / "context.tar") as context:
        context.extractall(home / "context")
    storage = ["--storage-driver=vfs", f"--root={home}/root", f"--runroot={home}/run"]

    def buildah(*arguments):
        done = subprocess.run(
            ["unshare", "--mount", "buildah", *storage, *arguments], cwd=home, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def build(dockerfile):
        (home / "Dockerfile").write_text(dockerfile)
        options = ["--isolation=chroot", "--format=docker", "--tls-verify=false", "--build-arg=GIVEN=given"]
        buildah("build", *options, "--file=Dockerfile", "--tag=localhost/result", "context")
        container = buildah("from", "--pull-never", "localhost/result").strip()
        listed = buildah("run", "--isolation=chroot", "--user=0", container, "/bin/sh", "-c", LIST)
        return listed, json.loads(buildah("inspect", container))["OCIv1"]["config"]

    return build


@pytest.mark.parametrize(
    ("kind", "builder"),
    [
        *((kind, "container") for kind in DOCKERFILES),
        pytest.param("owners", "gvisor", marks=pytest.mark.slow),
    ],
)
def test_a_build_matches_buildahs(api, registry, buildah, name, boot, kind, builder):
    dockerfile = DOCKERFILES[kind].replace("BASE", f"{registry.address}/busybox")
    if builder == "gvisor":  # it holds named pipes in memory, so they end with their step
        dockerfile = dockerfile.replace(" && mkfifo /fifo", "")
    expected_files, expected = buildah(dockerfile)
    context = ok(api.post("/uploads", content=CONTEXT))["id"]

    body = {"name": name, "dockerfile": dockerfile, "context": context, "args": {"GIVEN": "given"}, "runtime": builder}
    image = ok(api.post("/images", json=body))

    box = boot(name)
    assert box.sh(LIST, user="root").splitlines() == expected_files.splitlines()
    assert {f"{name}={value}" for name, value in image["env"].items()} == set(expected["Env"])
    assert set(box.sh(["/bin/env"]).splitlines()) >= set(expected["Env"])
    assert (image["user"], image["workdir"]) == (expected.get("User", ""), expected.get("WorkingDir", "/"))
