"""Fixtures that pytest finds wherever trimtab is installed."""

from collections.abc import Iterator

import pytest

from trimtab.controller.testing.control_plane import ControlPlane


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
    """A real API server, shared by the whole test run, that records requests."""
    with ControlPlane(audit=True) as plane:
        yield plane
