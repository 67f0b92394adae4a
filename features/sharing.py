"""How the namespaces share a feature's controller."""

from typing import TypedDict


class Workers(TypedDict):
    workers: int
    workers_per_namespace: int


# Half are left for the others, however slow the runs of one namespace are.
WORKERS = Workers(workers=8, workers_per_namespace=4)
# For runs that wait for logs or for outside services.
MORE_WORKERS = Workers(workers=16, workers_per_namespace=8)
