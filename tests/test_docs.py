"""The manual's code runs, its links lead somewhere, and it names all that is public."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
NO_TESTS = pytest.ExitCode.NO_TESTS_COLLECTED


def code_of(page):
    """Its Python blocks as one program, each line under the number that it has in the page."""
    text, code = page.read_text(), ""
    for block in PYTHON.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def anchors(page):
    headings = re.findall("^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, tmp_path):
    code = code_of(page)
    (tmp_path / "page.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "-o", "asyncio_mode=auto", "page.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == (0 if "def test_" in code else NO_TESTS), done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize(
    ("package", "page"),
    [
        ("apis", "api"),
        ("controller", "api"),
        ("controller.testing", "testing"),
        ("features", "features"),
        ("local", "local-cluster"),
        ("runtimes", "training"),
        ("plugins.tasks", "tasks"),
        ("plugins.providers", "tuning"),
        ("edge.worker", "edge-workers"),
        ("edge.worker.lifelong", "lifelong"),
        ("edge.worker.federated", "federated"),
    ],
)
def test_every_public_name_is_documented(package, page):
    text = (ROOT / f"docs/{page}.md").read_text()
    names = importlib.import_module(f"trimtab.{package}").__all__
    assert [name for name in names if not re.search(rf"`[^`\n]*\b{name}\b", text)] == []
