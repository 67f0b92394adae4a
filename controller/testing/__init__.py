"""Tools for testing controllers."""

from trimtab.controller.testing.control_plane import ControlPlane, RecordedRequest
from trimtab.controller.testing.fake_cluster import FakeCluster
from trimtab.controller.testing.simulation import simulate

__all__ = ["ControlPlane", "FakeCluster", "RecordedRequest", "simulate"]
