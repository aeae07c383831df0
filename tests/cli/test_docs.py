import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "vectors/README.md"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").glob("*/*.md")]
    assert pages
    assert [page for page in pages if f"]({page})" not in index] == []


def test_the_code_names_only_pages_that_exist():
    folders = [ROOT / name for name in ("src", "tests", "benchmarks", "examples")]
    files = [file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".yml")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.\w+", file.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


def test_the_certify_examples_succeed(snowray, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = blocks("sh", "reference/commands.md")
    statuses = {snowray(*line.split()[1:]).status for line in lines if line.startswith("snowray certify")}
    assert statuses == {0}


def test_the_library_examples_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    for code in blocks("python", "reference/library.md"):
        exec(code, names)
    assert names["rule"].finalized
    assert names["estimator"].polls == 30
