"""Whatever points at a page, a heading or a file of this repository finds it."""

import re
import subprocess
from urllib.parse import urlsplit

from roost.host.programs import CODE
from tests.docs.markdown import tokens

MENTION = re.compile(r"(?<![\w/.-])docs/[\w/-]+\.md(?:#[\w-]+)?")


def tracked(*patterns):
    command = ["git", "-c", f"safe.directory={CODE}", "ls-files", "-z", "--", *patterns]
    names = subprocess.run(command, cwd=CODE, capture_output=True, text=True, check=True).stdout.split("\0")
    return [CODE / name for name in names if (CODE / name).is_file()]


def links(page):
    """Those that stay in the repository."""
    found = []
    for token in tokens(page):
        found += [token.attrs[name] for name in ("href", "src") if name in token.attrs]
        if token.type in ("html_block", "html_inline"):
            found += re.findall(r'(?:href|src)="(.*?)"', token.content)
    return [link for link in found if not urlsplit(link).scheme]


def anchors(page):
    parsed = list(tokens(page))
    titles = (parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_finds_its_file_and_heading():
    found = [(link, page) for page in tracked("*.md") for link in links(page)]

    assert found
    assert [f"{page}: {link}" for link, page in found if not resolves(link, page)] == []


def test_every_page_that_a_file_names_exists():
    files = tracked(":!static/vendor")
    found = [(name, file) for file in files for name in MENTION.findall(file.read_text(errors="replace"))]

    assert found
    assert [f"{file}: {name}" for name, file in found if not resolves(name, CODE / "README.md")] == []


def test_the_index_lists_every_page():
    index = CODE / "docs" / "README.md"
    listed = {index, *(index.parent / link for link in links(index))}

    assert set(index.parent.rglob("*.md")) - listed == set()
