"""The project's Markdown, parsed as a forge would show it."""

from markdown_it import MarkdownIt


def tokens(page):
    """Every block of the page, each followed by the links, tags and text in it."""
    for block in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()
