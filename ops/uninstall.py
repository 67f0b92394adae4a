"""Removes an installation from a cluster, or the parts of it that a new one no longer has."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias, TypeVar

from trimtab.apis import PartialObjectMetadata, Resource, Selector, Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.coordination.v1 import Lease
from trimtab.apis.core.v1 import ConfigMap, Pod, Secret, Service, ServiceAccount
from trimtab.apis.kinds import R
from trimtab.apis.rbac.v1 import ClusterRole, Role
from trimtab.controller import Client, Conflict, Controller, KindNotServed, NotFound, TrimtabError
from trimtab.controller.cache.watches import model_of
from trimtab.controller.leaderelection.shards import is_lease_of_shards
from trimtab.controller.retrying import retry
from trimtab.features import Feature, Shared
from trimtab.features.finalizers import set_finalizer
from trimtab.features.ownership import by_definition, is_ours
from trimtab.features.registry import usable_features
from trimtab.features.report import REPORT
from trimtab.features.shared import MANAGER, MANAGER_PODS
from trimtab.ops.installation import FIRST_PARTS, FURTHER_KINDS, INSTALLED, LAST_PARTS, Installation

T = TypeVar("T")
Tell: TypeAlias = Callable[[str], None]


async def refuse_local(client: Client) -> None:
    """Refuse the cluster of `trimtab up`, known by a webhook Service that has no selector."""
    services = await _parts(client, Service)
    if any(each.name == f"{MANAGER}-webhooks" and not each.spec.selector for each in services):
        raise TrimtabError("this cluster's manager runs outside it: `trimtab up` started both")


@dataclass
class Removal:
    """Removes parts. `homes` are the manager's namespaces, and `further` its features' kinds."""

    client: Client
    timeout: float
    tell: Tell
    homes: set[str]
    further: Sequence[type[Resource]]

    @classmethod
    async def of(cls, client: Client, timeout: float, tell: Tell) -> Self:
        # The label finds an account that kustomize has renamed.
        accounts = [
            each
            for each in await _parts(client, ServiceAccount)
            if each.name == MANAGER or Selector(MANAGER_PODS).matches(each.metadata.labels)
        ]
        words = {w for e in accounts for w in e.metadata.annotations.get(FURTHER_KINDS, "").split()}
        further = [Unstructured.of(*word.rsplit("/", 1)) for word in sorted(words)]
        return cls(client, timeout, tell, {each.namespace for each in accounts}, further)

    async def uninstall(self, *, crds: bool) -> None:
        """With `crds`, also delete trimtab's own CRDs, and so every object of their kinds."""
        await self._remove_parts(FIRST_PARTS)
        for namespace in self.homes:
            # A manager that still runs would put back what is removed next.
            await self._wait_until_stopped(namespace)
            await self._remove(await self._made_by_manager(namespace))
        await self._lift_finalizers(but=())
        await self._remove_parts([*self.further, *LAST_PARTS])
        if crds:
            kinds = [kind for each in usable_features().values() for kind in each.kinds]
            found = [await self._our_definition(stored) for stored, *_ in by_definition(kinds)]
            ours = list(filter(None, found))
            await self._remove(ours)
            await asyncio.gather(*map(self._wait_until_gone, ours))

    def remember_kinds(self, new: Sequence[Resource]) -> None:
        """Keep the earlier kinds on the new account, since the install may fail before `prune`."""
        old = {f"{e.resource_type.api_version}/{e.resource_type.kind}" for e in self.further}
        for each in (e for e in new if old and isinstance(e, ServiceAccount) and e.name == MANAGER):
            words = {*old, *each.metadata.annotations.get(FURTHER_KINDS, "").split()}
            each.metadata.annotations[FURTHER_KINDS] = " ".join(sorted(words))

    async def prune(self, new: Installation, applied: Sequence[Resource]) -> None:
        await self._lift_finalizers(but=new.included)
        uids = {each.metadata.uid for each in applied}
        await self._remove_parts([*FIRST_PARTS, *self.further, *LAST_PARTS], but=uids)
        for namespace in self.homes - {new.namespace}:
            await self._remove(await self._made_by_manager(namespace))

    async def stop_rivals(self, new: Installation) -> None:
        """Stop old replicas that use other Leases, so that old and new never write together."""
        for old in (e for e in await _parts(self.client, Deployment) if e.name == MANAGER):
            # Only the Leases tell for sure, as shards may also be set by a variable or a file.
            had_shards = any(each.name != MANAGER for each in await self._leases(old.namespace))
            if (had_shards and not new.shards) or old.namespace != new.namespace:
                await self._remove([old])
                await self._wait_until_stopped(old.namespace)
                await self._remove(await self._leases(old.namespace))

    async def _lift_finalizers(self, *, but: Collection[str]) -> None:
        """Take off the finalizers of features that no longer run, or deletions would hang."""
        roles = [*await _parts(self.client, ClusterRole), *await _parts(self.client, Role)]
        role_names = {each.name for each in roles}
        shared = Shared()
        for name, part in self._ask_features(lambda feature: feature.factory(shared), but):
            if not (isinstance(part, Controller) and part.finalizer):
                continue
            # Without our role or our CRD, the finalizer belongs to the kind's original operator.
            if f"{MANAGER}-{name}" in role_names or await self._our_definition(part.kind):
                for kind in (part.kind, *map(model_of, part.owns)):
                    with suppress(KindNotServed):
                        lift = partial(self._lift, kind, part.finalizer)
                        await retry(lift, 0.05, on=Conflict, patience=60)

    async def _lift(self, kind: type[Resource], finalizer: str) -> None:
        for each in await self.client.list(PartialObjectMetadata.of(kind), all_namespaces=True):
            with suppress(NotFound):
                await set_finalizer(self.client, each, finalizer, present=False)

    def _ask_features(
        self, ask: Callable[[Feature], Sequence[T]], but: Collection[str] = ()
    ) -> Iterator[tuple[str, T]]:
        """Yield each feature's answers. A feature that fails is reported, and the rest go on."""
        for name, feature in usable_features().items():
            try:
                answers = () if name in but else list(ask(feature))
            except Exception as error:
                self.tell(f"cannot clean up after the feature {name}: {error}")
            else:
                yield from ((name, each) for each in answers)

    async def _made_by_manager(self, namespace: str) -> list[Resource]:
        kept = self._ask_features(lambda each: each.keeps(Shared(install_namespace=namespace)))
        certificate = f"{MANAGER}-webhook-tls"
        made: list[tuple[type[Resource], str]] = [(Secret, certificate), (ConfigMap, REPORT)]
        made += [(type(each), each.name) for _, each in kept if each.namespace == namespace]
        found = [await self.client.find(kind, name, namespace=namespace) for kind, name in made]
        return [*filter(None, found), *await self._leases(namespace)]

    async def _our_definition(self, kind: type[Resource]) -> Resource | None:
        live = await self.client.find(CustomResourceDefinition, kind.resource_type.crd_name)
        return live if live and is_ours(live) else None

    async def _leases(self, namespace: str) -> list[Resource]:
        leases = await self.client.list(Lease, namespace=namespace)
        return [e for e in leases if e.name == MANAGER or is_lease_of_shards(MANAGER, e.name)]

    async def _remove_parts(
        self, kinds: Sequence[type[Resource]], but: Collection[str | None] = ()
    ) -> None:
        for kind in kinds:
            with suppress(KindNotServed):
                parts = await _parts(self.client, kind)
                await self._remove([each for each in parts if each.metadata.uid not in but])

    async def _remove(self, objects: Sequence[Resource]) -> None:
        for each in objects:
            await self.client.delete(each, missing_ok=True)
            self.tell(f"deleted {each.kind} {'/'.join(filter(None, (each.namespace, each.name)))}")

    async def _wait_until_stopped(self, namespace: str) -> None:
        for pod in await self.client.list(Pod, namespace=namespace, labels=MANAGER_PODS):
            await self._wait_until_gone(pod)

    async def _wait_until_gone(self, obj: Resource) -> None:
        try:
            await self.client.wait_until_gone(
                type(obj), obj.name, namespace=obj.namespace, timeout=self.timeout
            )
        except TimeoutError:
            problem = f"{obj.kind} {obj.name} is still there after {self.timeout:g} s"
            raise TrimtabError(problem) from None


async def _parts(client: Client, kind: type[R]) -> list[R]:
    return await client.list(kind, all_namespaces=True, labels=INSTALLED)
