"""What the features of one manager have in common."""

from collections.abc import Sequence
from typing import Any

from trimtab.controller.flags import Given, M, read_flags
from trimtab.features.entry_points import FEATURES, SHARED_PARTS, installed
from trimtab.runtimes.containers import DEFAULT_IMAGE

# The name of the manager's Deployment, Lease, account and webhook configurations.
MANAGER = "trimtab"
MANAGER_PODS = {"app.kubernetes.io/name": MANAGER}
DEFAULT_NAMESPACE = "trimtab-system"
FULL_IMAGE = "trimtab's full image, not the slim one"


class Shared:
    """What a feature's functions are given. All features of one manager get the same instance.

    - `namespaces`: where the manager works. An empty sequence means everywhere.
    - `image`: an image that has trimtab installed.
    - `install_namespace`: for manifests, the namespace that the manager is installed in.
    - `is_local`: for manifests, whether the cluster is that of `trimtab up`.

    In a test, give a setting by its name, as in `Shared(greeting="Hello")`.
    """

    def __init__(
        self,
        *,
        namespaces: Sequence[str] = (),
        image: str = DEFAULT_IMAGE,
        install_namespace: str = DEFAULT_NAMESPACE,
        is_local: bool = False,
        flags: Given | None = None,
        **values: Any,
    ) -> None:
        vars(self).update(values)
        self.namespaces, self.image = namespaces, image
        self.install_namespace, self.is_local = install_namespace, is_local
        self.flags = {**(flags or {}), **{k.replace("_", "-"): v for k, v in values.items()}}

    def settings(self, model: type[M]) -> M:
        """The values that the manager was given for the fields of a feature's `settings`."""
        return read_flags(model, self.flags)

    def __getattr__(self, name: str) -> Any:
        """What a feature `provides` under that name. It is made once, on first use."""
        for entry in () if name[0] == "_" else (*installed(SHARED_PARTS), *installed(FEATURES)):
            try:
                make = entry.load().provides[name]
            except Exception:  # A feature that cannot be loaded is reported by the manager.
                continue
            return vars(self).setdefault(name, make(self))
        raise AttributeError(f"no installed feature provides {name!r}")
