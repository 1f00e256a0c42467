"""Every link in the docs, and every mention of a page elsewhere, leads somewhere."""

import re

from tests.docs.pages import DOCS, PAGES, anchors, links
from tests.support.programs import ROOT

FOLDERS = [
    "agents",
    "api",
    "benchmarks",
    "cluster",
    "console",
    "core",
    "deploy",
    "examples",
    "history",
    "schemas",
    "simulation",
    "streams",
]


def is_broken(target, anchor):
    return not target.exists() or (anchor != "" and anchor not in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading():
    assert [f"{page.name}: {link[0]}#{link[1]}" for page in PAGES for link in links(page) if is_broken(*link)] == []


def test_every_page_that_code_or_a_manifest_names_exists():
    files = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file())
    texts = (path.read_text(errors="ignore") for path in files if path.suffix != ".pyc")
    named = {found for text in texts for found in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", text)}
    assert len(named) > 5
    assert [(page, anchor) for page, anchor in named if is_broken(ROOT / page, anchor)] == []


def test_every_page_is_listed():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(index)} == {index}
