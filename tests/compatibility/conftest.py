from tests.edge.conftest import agent, setenv
from tests.features.conftest import manager_kubeconfig

__all__ = ["agent", "manager_kubeconfig", "setenv"]
