"""The code of the last release, for tests that run it beside today's. It needs the git history."""

import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "e0fe5c1"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Variables with which a program imports the release's code."""
    path = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", "--prefix=trimtab/", RELEASE]
    files = subprocess.check_output(archive, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-xC", path], input=files, check=True)
    # A regular package comes before the installed namespace package.
    (path / "trimtab/__init__.py").touch()
    variables = {"PYTHONPATH": str(path)}
    where = "from trimtab.edge.worker.federated import trainer; print(trainer.__file__)"
    found = subprocess.check_output([sys.executable, "-c", where], env=variables, cwd=path)
    assert found.decode().startswith(str(path))
    return variables
