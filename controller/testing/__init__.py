"""Tools for testing controllers."""

from typing import TYPE_CHECKING

from trimtab.controller.lazy import exports

if TYPE_CHECKING:
    from trimtab.controller.controlplane.control_plane import ControlPlane, RecordedRequest
    from trimtab.controller.testing.fake_cluster import FakeCluster
    from trimtab.controller.testing.simulation import simulate
else:
    __getattr__, __dir__ = exports(
        __name__, ".controlplane.control_plane", "fake_cluster", "simulation"
    )

__all__ = ["ControlPlane", "FakeCluster", "RecordedRequest", "simulate"]
