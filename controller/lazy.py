"""Lets a package import what it exports only on first use.

pytest imports our plugin, and so these packages, at every start in any project that has trimtab
installed. Loading the library would add half a second to each.
"""

import gc
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType


def exports(package: str, *modules: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. Each name in its `__all__` is in `modules`,
    which are named relative to the package.
    """
    own = vars(sys.modules[package])

    def find(name: str) -> object:
        for module in modules if name in own["__all__"] else ():
            if name in (members := vars(_imported(f".{module}", package))):
                return own.setdefault(name, members[name])
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*own, *own["__all__"]})


def _imported(module: str, package: str) -> ModuleType:
    """An import makes much that stays and little garbage, so collecting meanwhile is wasted."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        return import_module(module, package)
    finally:
        if was_on:
            gc.enable()
