"""The links in the Markdown files lead somewhere, and the README lists every page."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parent.parent
BUILD_FOLDERS = {"build", "dist", "target"}


def markdown_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.suffix == ".md":
            yield path
        elif path.is_dir() and not path.name.startswith(".") and path.name not in BUILD_FOLDERS:
            yield from markdown_files(path)


def parse(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings. It numbers those that repeat."""
    found: set[str] = set()
    tokens = parse(page)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[index + 1].children)
            anchor = slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{slug}-{repeats}"
            found.add(anchor)
    return found


def relative_links(page: Path) -> Iterator[tuple[str, Path, str]]:
    """Each relative link or image: its address, the file that it names, and its anchor."""
    for block in parse(page):
        for token in block.children or []:
            if address := token.attrGet("href") or token.attrGet("src"):
                url = urlsplit(address)
                if not url.scheme and not url.netloc:
                    target = (page.parent / unquote(url.path)).resolve() if url.path else page
                    yield address, target, unquote(url.fragment)


def broken_links(page: Path) -> list[str]:
    return [
        address
        for address, target, anchor in relative_links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", list(markdown_files(ROOT)), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page():
    listed = {target for _, target, _ in relative_links(ROOT / "README.md")}
    assert [page for page in markdown_files(ROOT / "docs") if page not in listed] == []


def test_a_missing_file_or_heading_is_noticed_and_code_is_ignored(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Kafka 4.3 `at_least_once`\n# Again\n# Again\n"
        "```\n# Comment\n[code](code.md)\n```\n"
        "[good](#kafka-43-at_least_once) [good](page.md#again-1) [outside](https://example.com/a.md)\n"
        "[bad](gone.md) [bad](page.md#comment) ![bad](gone.svg)\n"
    )
    assert broken_links(page) == ["gone.md", "page.md#comment", "gone.svg"]
