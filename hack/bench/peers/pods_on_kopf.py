"""Caches Pods on kopf, whose way to do that is an index."""

from functools import cache

import kopf


@kopf.on.login()
def login(**options):
    return kopf.login_with_kubeconfig(**options)


@kopf.index("", "v1", "pods")
async def pods(name, body, **_):
    metadata = {key: value for key, value in body["metadata"].items() if key != "managedFields"}
    return {name: {**body, "metadata": metadata}}


@kopf.on.event("", "v1", "pods")
async def on_event(**_):
    """kopf calls no handler until its indexes are filled."""
    announce()


@cache
def announce():
    print("synced", flush=True)
