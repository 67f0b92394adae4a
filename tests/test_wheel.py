"""The package as users get it: built as a wheel, and installed away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
USER_FILE = """
from typing import assert_type

from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.controller import Client, Context, Controller
from trimtab.controller.testing import FakeCluster
from widgets import Widget, widgets


async def use(client: Client, ctx: Context, cluster: FakeCluster) -> None:
    assert_type(await client.get(Widget, "a"), Widget)
    assert_type(await client.find(Pod, "a"), Pod | None)
    assert_type(await ctx.client.list(Pod), list[Pod])
    assert_type(await cluster.client.create(Pod()), Pod)
    assert_type(await ctx.apply(ConfigMap()), ConfigMap)
    assert_type(widgets, Controller[Widget])
    async for event in client.watch(Pod):
        assert_type(event.object, Pod)


async def for_pods(pod: Pod, ctx: Context) -> None: ...


# Under --strict, an ignore that is not needed is an error too.
Controller(Widget, for_pods)  # type: ignore[arg-type]
ConfigMap(dta={})  # type: ignore[call-arg]
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Of an environment that holds the wheel, and borrows the dependencies from this one."""
    source, home = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv")
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for folder in settings["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    pip, alone = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index")
    run(*pip, "wheel", *alone, "--no-build-isolation", ".", cwd=source)
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    run(*pip, "--python", python, "install", *alone, "--no-compile", *source.glob("*.whl"))
    # The .pth files of a folder named here are not run, so the editable install stays unseen.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = run(python, "-c", "import trimtab.apis as it; print(it.__file__)", cwd=home)
    assert found.startswith(str(packages))
    return python


def test_users_files_pass_mypy_strict(python, tmp_path):
    run(python.with_name("trimtab"), "new", tmp_path, "--kind=Gadget")
    (tmp_path / "user.py").write_text(USER_FILE)
    for example in ("widgets.py", "websites.py", "secret_shares.py"):
        shutil.copy(ROOT / "examples/operators" / example, tmp_path)
    output = run(python, "-m", "mypy", "--strict", "--exclude=tests", ".", cwd=tmp_path)
    assert "no issues found in 8 source files" in output


def test_a_new_project_passes_its_tests(python, tmp_path):
    run(python.with_name("trimtab"), "new", tmp_path)
    assert "3 passed" in run(python, "-m", "pytest", cwd=tmp_path)


def test_the_stock_runtimes_are_in_it(python, tmp_path):
    job = ROOT / "examples/training/torch-ddp.yaml"
    assert "kind: JobSet" in run(python.with_name("trimtab"), "render", job, cwd=tmp_path)


def test_the_pages_files_are_in_it(python):
    (static,) = python.parents[1].glob("lib/*/site-packages/trimtab/ui/static")
    assert {each.name for each in static.iterdir()} == {
        each.name for each in (ROOT / "ui/static").iterdir()
    }
