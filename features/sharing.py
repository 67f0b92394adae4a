"""How many workers a feature's controller has, and how many of them one namespace may hold."""

from typing import TypedDict


class Workers(TypedDict):
    workers: int
    workers_per_namespace: int


# Half of the workers are left for other namespaces, however slow the runs of one namespace are.
WORKERS = Workers(workers=8, workers_per_namespace=4)
# For runs that wait for logs or for outside services.
MORE_WORKERS = Workers(workers=16, workers_per_namespace=8)
