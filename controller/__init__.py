"""controller-runtime for Python."""

from trimtab.controller.client import Client
from trimtab.controller.entry import Key

__all__ = ["Client", "Key"]
