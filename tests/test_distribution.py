"""The ways to get trimtab, each with its dependencies from the package index."""

import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository with what git knows of the checkout, and nothing that was built in it."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT)
    copy = tmp_path / "source"
    for name in (each for each in listed.split("\0") if (ROOT / each).is_file()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    who = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), (*who, "commit", "-m", "All")):
        run("git", *step, cwd=copy)
    return copy


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_the_demo_runs_from_a_clean_environment(form, source, tmp_path):
    url = f"git+file://localhost{source}"
    if form == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=tmp_path)
        url = next(tmp_path.glob("*.whl")).as_uri()
    venv.create(home := tmp_path / "venv", with_pip=True)
    run(home / "bin/pip", "install", f"trimtab[all] @ {url}")
    shutil.rmtree(source)
    output = run(home / "bin/trimtab", "demo", cwd=home)
    for job in ("digits", "incremental", "federated", "joint-inference"):
        assert re.search(rf"^{job}: .*accuracy", output, re.MULTILINE)
