"""The examples in the README and the docs run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """The `mxjit` lines of the page's shell blocks, but for those that would wait or take minutes."""
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if re.match("mxjit (?!serve|bench)", line)]


@pytest.fixture
def folder(tmp_path, penguins_csv, monkeypatch):
    shutil.copy(penguins_csv, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::mxjit.ir.errors.Doubt")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run(page, folder, command):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    for arguments in commands(page):
        ended = command(*arguments)
        assert ended.status == 0, f"mxjit {shlex.join(arguments)}\n{ended.err}"


def anchors(page):
    """The headings, as GitHub spells them in links."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?=[\w./-]+\.\w+[)#]|#)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
