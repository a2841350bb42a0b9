"""Reading Dockerfiles, references and .dockerignore."""

import contextlib
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guest.build.patterns import Ignored
from machines.images import dockerfile, words
from machines.images.errors import ImageError
from machines.images.references import DEFAULT_REGISTRY, Reference
from tests.support.api import ok

CLEAN = """# syntax=docker/dockerfile:1
FROM busybox AS only
ENV A=1 \\
    B=2
RUN echo $A \\
    $B >/sum
RUN <<END
echo script >>/sum
END
COPY <<-END /letter
\tdear $A
\tEND
"""
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "BOM": "\ufeff" + CLEAN,
    "lower case": re.sub(r"(?m)^(FROM|ENV|RUN|COPY)", lambda word: word[0].lower(), CLEAN),
    "spaces after a continuation": CLEAN.replace("\\\n", "\\  \n\n"),
    "no last newline": CLEAN.rstrip(),
}


def read(text):
    return [replace(each, place="") for each in dockerfile.parse(text)]


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how):
    assert read(SAVED[how]) == read(CLEAN)


def test_such_a_file_builds(api, busybox, name, boot):
    text = "\ufeff" + SAVED["lower case"].replace("\n", "\r\n")

    ok(api.post("/images", json={"name": name, "dockerfile": text, "runtime": "container"}))

    assert boot(name).sh("cat /sum /letter") == "1 2\nscript\ndear 1\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "begins with FROM"),
        ("RUN true", "begins with FROM"),
        ("FROM a b", "FROM image AS name"),
        ("FROM a\nCOPY one", "Line 2: COPY needs a source and a destination"),
        ("FROM a\nENV A=1 B", "ENV NAME=value"),
        ("FROM a\nRUN <<END\ntrue", "no line END"),
        ("FROM a\nRUN --mount=type=cache,target=/x true", "RUN --mount is not supported"),
        ("FROM a\nADD https://example.com/x /", "ADD from a URL is not supported"),
        ("FROM a\nRNU true", "RNU is not supported"),
        ("FROM a" + "\nRUN true" * 500, "at most 500"),
    ],
    ids=range(10),
)
def test_what_cannot_be_built_is_named(text, cause):
    with pytest.raises(ImageError, match=cause):
        dockerfile.parse(text)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("ab \t\n\\\"'${}:-="))
def test_any_text_can_be_quoted_and_none_crashes_the_reader(text):
    assert [words.expand(word, {"a": "x"}) for word in words.split(words.quote(text))] == [text]
    with contextlib.suppress(ValueError):
        words.expand(text, {"a": "x"})
    with contextlib.suppress(ImageError):
        dockerfile.parse(f"FROM a\nENV {text}")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("debian", f"{DEFAULT_REGISTRY}/library/debian:latest"),
        (" docker://team/app:1.0 ", f"{DEFAULT_REGISTRY}/team/app:1.0"),
        ("Example.com:5000/a/b:V1", "example.com:5000/a/b:V1"),
        (f"localhost/a:1@sha256:{'0' * 64}", f"localhost/a@sha256:{'0' * 64}"),
    ],
)
def test_references_are_read_as_docker_reads_them(text, meant):
    assert str(Reference.parse(text)) == meant


def test_dockerignore_rules():
    ignored = Ignored("\ufeff/build/\r\n*.md\r\n\r\n!README.md\r\n**/node_modules\r\n".encode())
    paths = ["/build/a", "/a/build", "/x.md", "/a/x.md", "/README.md", "/node_modules", "/a/b/node_modules/c"]

    assert [path for path in paths if path not in ignored] == ["/a/build", "/a/x.md", "/README.md"]
