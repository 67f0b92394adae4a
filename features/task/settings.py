"""How a cluster's administrator sets up Tasks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

from pydantic import BaseModel

from trimtab.controller import ConfigError
from trimtab.controller.flags import checked_by, flag_field, flags_of
from trimtab.plugins.tasks.settings import DEVICES, GPU_LABELS, TaskSettings, checked_url, workspace


def _endpoints(entries: Sequence[str], schemes: Sequence[str]) -> dict[str, str]:
    """The URLs by name, from entries of the form `[NAME=]URL`."""
    found: dict[str, str] = {}
    for entry in entries:
        name, _, url = entry.partition("=") if "=" in entry.partition("://")[0] else ("", "", entry)
        if name in found:
            which = f"named {name!r}" if name else "with no name"
            raise ConfigError(f"there are two endpoints {which}")
        found[name] = str(checked_url(url, schemes))
    return found


_presto = partial(_endpoints, schemes=("http", "https", "presto+http", "presto+https"))
_hive = partial(_endpoints, schemes=("hive", "hive+tls", "hive+nosasl"))


def _check_keys(known: Mapping[str, str], given: Mapping[str, str]) -> None:
    for key in given.keys() - known:
        raise ConfigError(f"{key!r} is not one of {', '.join(known)}")


class Settings(BaseModel):
    """Each field gives the field of `TaskSettings` that has its name."""

    presto: Annotated[list[str], checked_by(_presto)] = flag_field(
        [], "--presto-endpoint [GROUP=]URL", "Where presto Tasks run."
    )
    hive: Annotated[list[str], checked_by(_hive)] = flag_field(
        [], "--hive-endpoint [LABEL=]URL", "Where hive Tasks run."
    )
    databricks: list[Annotated[str, checked_by(workspace)]] = flag_field(
        [], "--databricks-host HOST", "A workspace that Tasks may use. The first is the default."
    )
    devices: Annotated[dict[str, str], checked_by(partial(_check_keys, DEVICES))] = flag_field(
        {}, "--interconnect-resource KIND=NAME", "What pods ask for to get efa, infiniband or roce."
    )
    gpu_labels: Annotated[dict[str, str], checked_by(partial(_check_keys, GPU_LABELS))] = (
        flag_field(
            {}, "--gpu-node-label WHAT=LABEL", "The node label for a GPU's device or partition."
        )
    )

    def for_plugins(self, image: str) -> TaskSettings:
        return TaskSettings(
            image=image,
            presto=_presto(self.presto),
            hive=_hive(self.hive),
            databricks=list(map(workspace, self.databricks)),
            devices=DEVICES | self.devices,
            gpu_labels=GPU_LABELS | self.gpu_labels,
            flags={each.field: f"--{each.name}" for each in flags_of(Settings)},
        )
