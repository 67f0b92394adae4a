"""What `trimtab install` checks before it changes anything."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.authorization.v1 import (
    ResourceAttributes,
    SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec,
)
from trimtab.apis.core.v1 import Namespace, Node, Pod
from trimtab.apis.rbac.v1 import ClusterRole
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.features.ownership import is_ours
from trimtab.features.shared import MANAGER
from trimtab.ops.installation import PARTS, Installation
from trimtab.ops.uninstall import refuse_local
from trimtab.plugins.pod_problems import is_rolled_out

# Before 1.31 the API server drops a Job's `successPolicy`, by which elastic jobs end.
OLDEST = (1, 31)
_MOST_NAMED = 6


async def preflight(client: Client, installation: Installation, *, has_image: bool) -> list[str]:
    """Lines that say what the installation will serve and leave. Raises if it cannot work.

    `has_image` says whether the user named the image.
    """
    version = await _checked_version(client)
    definitions, objects = installation.definitions(), installation.objects()
    await _check_rights(client, [*definitions, *objects], installation)
    await refuse_local(client)
    for name in installation.serves:
        with suppress(Forbidden):
            if name != installation.namespace and not await client.find(Namespace, name):
                raise TrimtabError(f"--namespace names {name}, which does not exist")
    if not (has_image or await _runs_default_image(client, installation)):
        raise TrimtabError(
            "no image of trimtab is published: build the Dockerfile, put the image where the "
            "nodes can pull it, and name it with --image"
        )
    live = await asyncio.gather(*(client.find(type(e), e.name) for e in definitions))
    theirs = [each for each in live if each and not is_ours(each)]
    checked = f"Kubernetes {version} is supported, and you have the rights to install"
    return [checked, *_plan(installation, theirs)]


async def _checked_version(client: Client) -> str:
    # `gitVersion` is read because providers spell `minor` in ways such as `31+`.
    version = str((await client.request("GET", "/version"))["gitVersion"])
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        raise TrimtabError(
            f"the cluster runs Kubernetes {version}, and trimtab needs {OLDEST[0]}.{OLDEST[1]} or "
            "later: an older one drops the successPolicy of Jobs, so that some would never end"
        )
    return version


async def _check_rights(
    client: Client, objects: Sequence[Resource], installation: Installation
) -> None:
    needs = [
        _need(verb, type(each), each.namespace, each.name)
        for each in objects
        for verb in ("create", "patch")
    ]
    needs += [_need("list", kind) for kind in (*PARTS, Node)]
    needs.append(_need("list", Pod, installation.namespace))
    reviews = await asyncio.gather(*map(client.create, needs))
    lacking: defaultdict[str, set[str]] = defaultdict(set)
    for review in reviews:
        if not review.status.allowed and (asked := review.spec.resource_attributes):
            lacking[str(asked.resource)].add(str(asked.verb))
    if lacking:
        named = [f"{'/'.join(sorted(verbs))} {resource}" for resource, verbs in lacking.items()]
        more = f", and {len(named) - _MOST_NAMED} more kinds" * (len(named) > _MOST_NAMED)
        raise _lacks_rights(", ".join(named[:_MOST_NAMED]) + more)
    for role in (each for each in objects if isinstance(each, ClusterRole)):
        try:
            await client.apply(role, force=True, dry_run=True)
        except Forbidden as error:
            if "not currently held" not in str(error):
                raise
            raise _lacks_rights(f"grant what the ClusterRole {role.name} holds") from None


def _lacks_rights(action: str) -> TrimtabError:
    fix = "ask an administrator to install, or to apply what `trimtab manifests` prints"
    return TrimtabError(f"you may not {action}; {fix}")


def _need(
    verb: str, kind: type[Resource], namespace: str = "", name: str = ""
) -> SelfSubjectAccessReview:
    own = kind.resource_type
    asked = ResourceAttributes(
        verb=verb, group=own.group, resource=own.plural, namespace=namespace, name=name
    )
    return SelfSubjectAccessReview(spec=SelfSubjectAccessReviewSpec(resource_attributes=asked))


async def _runs_default_image(client: Client, installation: Installation) -> bool:
    """The default image works if the manager already runs it, or on nodes that ignore images."""
    live = await client.find(Deployment, MANAGER, namespace=installation.namespace)
    running = live.spec.template.spec.containers if live and is_rolled_out(live) else []
    if any(each.image == installation.image for each in running):
        return True
    runtimes = [each.status.node_info.container_runtime_version for each in await client.list(Node)]
    return any(each.startswith("trimtab://") for each in runtimes)


def _plan(installation: Installation, theirs: Sequence[CustomResourceDefinition]) -> list[str]:
    names = {each.name for each in theirs}
    served = [
        name
        for name, feature in installation.chosen.items()
        if not (feature.kinds and {e.resource_type.crd_name for e in feature.kinds} <= names)
    ]
    where = ", ".join(installation.serves) or "all namespaces"
    plan = [f"will serve {', '.join(served) or 'nothing'} in {where}, from {installation.image}"]
    for crd in theirs:
        plan.append(f"will leave {crd.spec.names.kind} to the operator that installed {crd.name}")
    return plan
