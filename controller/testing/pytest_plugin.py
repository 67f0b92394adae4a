"""Fixtures that pytest finds wherever trimtab is installed.

Every pytest run imports this module, so it loads the library only for a test that asks for it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import pytest

from trimtab.controller import testing

# In its strict mode, pytest-asyncio runs only the fixtures that it has marked.
_async_fixture: Callable[[Any], Any]
try:
    from pytest_asyncio import fixture as _async_fixture
except ImportError:
    _async_fixture = pytest.fixture


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("trimtab")
    group.addoption("--simulate-seed", type=int, help="the `seed` of the simulate fixture")
    group.addoption("--simulate-runs", type=int, help="the `random_runs` of the simulate fixture")


@pytest.fixture(scope="session")
def control_plane() -> "Iterator[testing.ControlPlane]":
    """A real API server, shared by the whole test run, that records requests."""
    with testing.ControlPlane(audit=True) as plane:
        yield plane


@_async_fixture
async def fake_cluster() -> "AsyncIterator[Callable[..., Awaitable[testing.FakeCluster]]]":
    """`cluster = await fake_cluster(widgets)` starts a `FakeCluster` that ends with the test."""
    async with AsyncExitStack() as stack:

        async def start(*parts: Any, **options: Any) -> testing.FakeCluster:
            return await stack.enter_async_context(testing.FakeCluster(*parts, **options))

        yield start


@pytest.fixture
def simulate(pytestconfig: pytest.Config) -> Callable[..., Awaitable[list[list[str]]]]:
    """`simulate`, with the defaults that `--simulate-seed` and `--simulate-runs` give."""
    given = {"seed": pytestconfig.option.simulate_seed}
    given["random_runs"] = pytestconfig.option.simulate_runs
    return partial(testing.simulate, **{k: v for k, v in given.items() if v is not None})
