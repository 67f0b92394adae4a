"""Tools for testing controllers."""

from trimtab.controller.testing.control_plane import ControlPlane, RecordedRequest

__all__ = ["ControlPlane", "RecordedRequest"]
