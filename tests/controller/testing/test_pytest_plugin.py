"""Each test runs pytest in a project of its own, as a user would."""

import inspect
import subprocess
import sys

import pytest

from examples.operators import widgets as example
from tests.controller.testing.widgets import widget
from trimtab import controller
from trimtab.controller import testing

WIDGETS = inspect.getsource(example) + inspect.getsource(widget)
SETTINGS = "[pytest]\nasyncio_default_fixture_loop_scope = function"
UNRELATED = """
import sys

def test_nothing_heavy_is_loaded():
    assert "trimtab.controller.testing.pytest_plugin" in sys.modules
    assert not {"pydantic", "aiohttp", "structlog", "trimtab.apis"} & sys.modules.keys()
"""


@pytest.fixture
def run(tmp_path):
    def run(tests, *arguments):
        (tmp_path / "test_it.py").write_text(tests)
        (tmp_path / "pytest.ini").write_text(SETTINGS if "no:asyncio" not in arguments else "")
        command = [sys.executable, "-m", "pytest", "-q", "-W", "error", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_a_project_that_does_not_use_it_loads_nothing(run):
    assert "1 passed in" in run(UNRELATED)


def test_it_needs_no_pytest_asyncio(run, tmp_path):
    (tmp_path / "pytest_asyncio.py").write_text("raise ImportError")
    assert "1 passed in" in run(UNRELATED, "-p", "no:asyncio")


def test_the_fixtures_work_in_strict_mode_and_take_options(run):
    tests = """
import pytest

async def scenario(cluster):
    await cluster.client.create(widget())

@pytest.mark.asyncio
async def test_fake(fake_cluster):
    cluster = await fake_cluster(widgets, namespaces=["default"])
    await scenario(cluster)
    assert (await cluster.client.wait_for(ConfigMap, "a")).data == {"size": "2"}

@pytest.mark.asyncio
async def test_leaving_checks(fake_cluster):
    (await fake_cluster()).fail("get", ConfigMap)

@pytest.mark.asyncio
async def test_simulate(simulate):
    from trimtab.controller import testing
    wanted = await testing.simulate(scenario, widgets, seed=5, random_runs=2)
    assert await simulate(scenario, widgets) == wanted
"""
    output = run(WIDGETS + tests, "--simulate-seed=5", "--simulate-runs=2")
    assert "3 passed, 1 error in" in output
    assert "told to spoil `get configmaps`" in output


@pytest.mark.parametrize("package", [controller, testing])
def test_all_that_a_package_exports_can_be_loaded(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
    assert set(package.__all__) <= set(dir(package))
    assert not hasattr(package, "Connection")
