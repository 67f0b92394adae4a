"""Lets a namespace have through an agent only the files that its own pods could have.

An agent is root on its node. So the server is asked, by a dry run, whether it would admit a pod of
root's with the same directories on that node. Whatever guards pods then guards the agent: the pod
security level, an admission policy, a webhook.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import assert_never

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Pod
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import AlreadyExists, ApiError, Context, ServerError, Unauthorized
from trimtab.controller.errors import is_outage, lacks_a_role
from trimtab.edge import protocol
from trimtab.edge.folders import UNLABELLED
from trimtab.edge.protocol import Assignment, Duty
from trimtab.features.edge.settings import EdgeSettings
from trimtab.jobtools.storage import urls

RULE = PolicyRule(api_groups=[""], resources=["pods"], verbs=["create"])
# How long an admitted dry run is trusted. Each report would otherwise cost a request.
TRUSTED_SECONDS = 60
# The quota is the last admission check, so a pod that it refuses has passed all the others.
_QUOTA_SIGNS = ("is forbidden: exceeded quota: ", "is forbidden: failed quota: ")
_AMOUNTS = {"cpu": "100m", "memory": "128Mi"}

# Each directory, and whether it is written to.
_Mounts = tuple[tuple[str, bool], ...]


class HostAccess:
    def __init__(self, settings: EdgeSettings) -> None:
        self._settings = settings
        # When each admission expires. All last equally long, so the first entry expires first.
        self._admitted: dict[tuple[str, str, _Mounts], datetime] = {}

    async def refusal(self, owner: Resource, node: str, work: Assignment, ctx: Context) -> str:
        """Why the agent on `node` may not do `work` for `owner`, or an empty text."""
        mounts = self._mounts(owner, work)
        while self._admitted and next(iter(self._admitted.values())) <= ctx.now():
            del self._admitted[next(iter(self._admitted))]
        if not mounts or (asked := (owner.namespace, node, mounts)) in self._admitted:
            return ""
        try:
            await ctx.client.create(self._pod(node, mounts), dry_run=True)
        except AlreadyExists:
            pass
        except ApiError as error:
            if not _is_verdict(error):
                raise
            if not any(sign in str(error) for sign in _QUOTA_SIGNS):
                paths = ", ".join(path for path, _ in mounts)
                return f"a pod of this namespace may not mount {paths} on {node} as root: {error}"
        self._admitted.setdefault(asked, ctx.now() + timedelta(seconds=TRUSTED_SECONDS))
        return ""

    def _mounts(self, owner: Resource, work: Assignment) -> _Mounts:
        mounts: dict[str, bool] = {}
        for url, writes in (used for duty in work.duties for used in _uses(duty, owner)):
            if not urls.is_remote(url):
                directory = self._settings.mounted_for(url, owner.namespace)
                volume, _ = self._settings.volume_for(directory, owner.namespace)
                mounts[volume] = writes or mounts.get(volume, False)
        return tuple(sorted(mounts.items()))

    def _pod(self, node: str, mounts: _Mounts) -> Pod:
        named = [(f"host-{index}", path, writes) for index, (path, writes) in enumerate(mounts)]
        container = {
            "name": "agent",
            "image": self._settings.image,
            "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS},
            "securityContext": {"runAsUser": 0, "allowPrivilegeEscalation": False},
            "volumeMounts": [
                {"name": name, "mountPath": f"/{name}", "readOnly": not writes}
                for name, _, writes in named
            ],
        }
        volumes = [{"name": name, "hostPath": {"path": path}} for name, path, _ in named]
        spec = {"nodeName": node, "containers": [container], "volumes": volumes}
        # A fixed name keeps the refusal the same. The server looks at it only after admission.
        return Pod.from_dict({"metadata": {"name": "trimtab-dry-run"}, "spec": spec})


def _is_verdict(error: ApiError) -> bool:
    """Whether admission judged the pod. A broken webhook or a stale token says nothing of it."""
    is_fault = isinstance(error, ServerError | Unauthorized)
    return not (is_fault or is_outage(error) or lacks_a_role(error))


def _uses(duty: Duty, owner: Resource) -> Iterator[tuple[str, bool]]:
    """Each file that the duty names, and whether it is written to."""
    match duty:
        case protocol.CountSamples():
            yield duty.dataset.url, False
        case protocol.PrepareRound():
            yield duty.dataset.url, False
            yield from ((e.url, True) for e in (duty.train_data, duty.eval_data, *duty.discard))
            yield from ((each, True) for each in duty.outputs)
            yield from ((each.url, True) for each in (duty.ledger,) if each)
            yield from ((e.url, True) for s in duty.seeds for e in (s.source, s.target))
        case protocol.DeployModel():
            for swap in duty.swaps:
                yield from ((swap.source.url, False), (swap.target.url, True))
        case protocol.RestoreModel():
            yield from ((each.url, True) for each in duty.targets)
        case protocol.PublishModel():
            yield duty.model.url, False
            yield f"{protocol.STATE_DIRECTORY}/hot-update/{owner.metadata.uid}", False
        case protocol.FindFile():
            yield duty.file.url, False
        case protocol.PrepareFolder():
            yield duty.path if duty.is_model else f"{duty.path}/{UNLABELLED}", True
        case protocol.KeepKnowledge():
            yield f"{duty.output.url}/train", True
        case protocol.Expire():
            pass
        case _:
            assert_never(duty)
