"""Provisions a directory for each claim of the default storage class, shared by all nodes."""

from pathlib import Path

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import (
    CSIPersistentVolumeSource,
    ObjectReference,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
)
from trimtab.apis.storage.v1 import StorageClass
from trimtab.controller import Context
from trimtab.local.filesystem import remove_tree

PROVISIONER = "local.trimtab.dev"

_WANTED_FROM = "volume.kubernetes.io/storage-provisioner"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


def default_storage_class() -> StorageClass:
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"}
    metadata = ObjectMeta(name="standard", annotations=annotations)
    return StorageClass(metadata=metadata, provisioner=PROVISIONER)


class Provisioner:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    async def provision(self, claim: PersistentVolumeClaim, ctx: Context) -> None:
        if claim.spec.volume_name or claim.metadata.annotations.get(_WANTED_FROM) != PROVISIONER:
            return
        name = f"pvc-{claim.metadata.uid}"
        if await ctx.client.find(PersistentVolume, name):
            return
        storage_class = await ctx.client.get(StorageClass, claim.spec.storage_class_name or "")
        (self._directory / name).mkdir(parents=True, exist_ok=True)
        spec = PersistentVolumeSpec(
            access_modes=claim.spec.access_modes,
            capacity=claim.spec.resources.requests,
            claim_ref=ObjectReference(
                namespace=claim.namespace, name=claim.name, uid=claim.metadata.uid
            ),
            csi=CSIPersistentVolumeSource(driver=PROVISIONER, volume_handle=name),
            persistent_volume_reclaim_policy=storage_class.reclaim_policy,
            storage_class_name=storage_class.name,
        )
        metadata = ObjectMeta(name=name, annotations={_PROVISIONED_BY: PROVISIONER})
        await ctx.client.create(PersistentVolume(metadata=metadata, spec=spec))

    async def reclaim(self, volume: PersistentVolume, ctx: Context) -> None:
        ours = volume.metadata.annotations.get(_PROVISIONED_BY) == PROVISIONER
        unwanted = volume.spec.persistent_volume_reclaim_policy == "Delete"
        if ours and unwanted and volume.status.phase == "Released":
            remove_tree(self._directory / volume.name)
            await ctx.client.delete(volume)
