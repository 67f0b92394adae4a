from tests.edge.conftest import agent, setenv

__all__ = ["agent", "setenv"]
