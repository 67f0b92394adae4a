"""Reads jobs, their children, Events and logs from a cluster, and follows their changes."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Event, Pod
from trimtab.apis.kueue.v1beta2 import Workload
from trimtab.controller import Client, Informer, TrimtabError
from trimtab.controller.cache.informer import shared_informer_of
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.documents import shown
from trimtab.controller.errors import ApiError, Forbidden, KindNotServed, ModelMismatch
from trimtab.features.causes.failures import parted
from trimtab.features.report import Lack, read_lacks
from trimtab.ops.status import built_in, waits
from trimtab.ops.status.queues import Sight, explain_queues
from trimtab.ops.status.tree import Node, jobs_among, nodes_of, summarizers
from trimtab.plugins.pod_problems import container_statuses
from trimtab.plugins.url_tokens import without_tokens

_LAST_LINES, _MOST_LOGS, _MOST_VALUES = 5, 3, 60
_LONGEST_LINE, _REDRAW_SECONDS, _EVENT_SECONDS = 4096, 0.2, 10


class Survey:
    """A view of the jobs in `namespace`, or of one `subject` as `KIND/NAME`. `None` means all."""

    def __init__(self, client: Client, namespace: str | None, subject: str | None) -> None:
        self._client, self._namespace = client, namespace
        self._kinds = summarizers()
        self._subject = self._parse(subject) if subject else None
        self._history: dict[tuple[str | None, str], list[float]] = {}
        self.hidden: list[str] = []
        """The kinds that the user may not list."""
        self.lacks: list[Lack] = []
        """What the manager's features lack, as of the latest view."""
        self.warnings: list[str] = []
        """What the latest view leaves out because it could not be read."""

    async def follow(self) -> AsyncGenerator[list[Node]]:
        """Yield the trees now, and again after each change."""
        changed = asyncio.Event()
        async with AsyncExitStack() as stack:
            started = await asyncio.gather(*(self._inform(kind, stack) for kind in self._kinds))
            informers = [shared_informer_of(each) for each in started if each]
            if not any(started[: -len(built_in.KINDS)]):
                problem = "this cluster has no trimtab CRD; `trimtab install` adds them"
                if self.hidden:
                    problem = f"this user may not list {self.hidden[0]}"
                raise TrimtabError(f"there are no jobs to show: {problem}")
            for informer in informers:
                informer.listeners.append(lambda _: changed.set())
            is_first, sight = True, self._sight_of_workloads(informers)
            while True:
                changed.clear()
                self.warnings = []
                await self._read_report()
                nodes = nodes_of(self._objects(informers), self._kinds)
                explain_queues(jobs_among(nodes), sight)
                roots = self._chosen(nodes, must_exist=is_first)
                # Events are not watched, and a reason for a wait may come in an Event alone.
                polls = any(waits.needs_events(node) for root in roots for node in root.walk())
                yield await self._explained(roots, nodes)
                is_first = False
                with suppress(TimeoutError):
                    async with asyncio.timeout(_EVENT_SECONDS if polls else None):
                        await changed.wait()
                await asyncio.sleep(_REDRAW_SECONDS)

    def _sight_of_workloads(self, informers: list[SharedInformer]) -> Sight:
        if any(each.scope.kind is Workload for each in informers):
            return "listed"
        return "hidden" if Workload.resource_type.plural in self.hidden else "absent"

    def _objects(self, informers: list[SharedInformer]) -> Iterator[Resource]:
        """Skip, with a warning, objects that do not fit our model, as under another's CRD."""
        for informer in informers:
            for entry in informer.source.store.entries.values():
                try:
                    yield entry.decode(informer.scope.kind)
                except ModelMismatch as error:
                    self.warnings.append(str(error))

    async def _read_report(self) -> None:
        try:
            self.lacks = await read_lacks(self._client)
        except TrimtabError as error:
            # The jobs are worth showing all the same.
            self.lacks = []
            self.warnings.append(str(error))

    async def _inform(
        self, kind: type[Resource], stack: AsyncExitStack
    ) -> Informer[Resource] | None:
        try:
            informer = Informer(self._client, kind, namespace=self._namespace)
            return await stack.enter_async_context(informer)
        except Forbidden:
            self.hidden.append(kind.resource_type.plural)
        except KindNotServed:
            pass
        return None

    def _parse(self, subject: str) -> tuple[list[type[Resource]], str]:
        word, _, name = subject.partition("/")
        short, _, group = word.lower().partition(".")
        types = {kind: kind.resource_type for kind in self._kinds}
        # The list shows no groups, so a short name stands for its kind in each.
        meant = {
            e.kind for e in types.values() if short in (*e.short_names, e.kind.lower(), e.plural)
        }
        kinds = [
            kind for kind, own in types.items() if own.kind in meant and group in ("", own.group)
        ]
        if not (kinds and name):
            known = ", ".join(sorted({kind.resource_type.kind.lower() for kind in self._kinds}))
            raise TrimtabError(f"{shown(subject)} is no KIND/NAME; the kinds are {known}")
        return kinds, name

    def _chosen(self, nodes: list[Node], *, must_exist: bool) -> list[Node]:
        if self._subject is None:
            return jobs_among(nodes)
        kinds, name = self._subject
        found = [each for each in nodes if type(each.obj) in kinds and each.obj.name == name]
        if must_exist and not found:
            own, where = kinds[0].resource_type, self._namespace or "any namespace"
            problem = "may not be listed" if own.plural in self.hidden else "was not found"
            raise TrimtabError(f"{own.kind} {shown(name)} {problem} in {where}")
        return found

    async def _explained(self, roots: list[Node], everything: list[Node]) -> list[Node]:
        waits.adopt_strays(everything)
        nodes = [node for root in roots for node in root.walk()]
        events = await self._events() if any(map(waits.needs_events, nodes)) else []
        waits.explain(roots, everything, events)
        root_ids = set(map(id, roots))
        for node in nodes:
            self._add_history(node)
            node.why, lines = parted(node.why)
            # The objects below a job repeat its failure, so the lines are shown only once.
            node.last_lines = lines if id(node) in root_ids else []
        crashed = [(node, found) for node in nodes if (found := _crashed_container(node))]
        for node, (container, is_restarted) in crashed[:_MOST_LOGS] if self._subject else ():
            log = self._client.logs(
                node.obj.name,
                namespace=node.obj.namespace,
                container=container,
                previous=is_restarted,
                tail=_LAST_LINES,
            )
            with suppress(ApiError):
                async for line in log:
                    parts = without_tokens(line)[-_LONGEST_LINE:].splitlines() or [""]
                    node.last_lines = [*node.last_lines, *parts][-_LAST_LINES:]
        return roots

    async def _events(self) -> list[Event]:
        """Only Events tell of a missing volume, or of an image that takes long to pull."""
        found = []
        for fields in ("type=Warning", "reason=Pulling", "reason=Pulled"):
            with suppress(Forbidden):
                found += await self._client.list(
                    Event,
                    namespace=self._namespace,
                    all_namespaces=self._namespace is None,
                    fields=fields,
                )
        return found

    def _add_history(self, node: Node) -> None:
        """Where a status has only the latest value, the values seen so far make the series."""
        metrics = dict(node.summary.metrics)
        for name, values in metrics.items():
            if len(values) == 1:
                seen = self._history.setdefault((node.obj.metadata.uid, name), [])
                if seen[-1:] != values:
                    seen[:] = [*seen, *values][-_MOST_VALUES:]
                metrics[name] = list(seen)
        node.summary = replace(node.summary, metrics=metrics)


def _crashed_container(node: Node) -> tuple[str, bool] | None:
    """The name of a pod's crashed container, and whether it has been started again since."""
    if not (isinstance(node.obj, Pod) and node.why):
        return None
    for each in container_statuses(node.obj):
        if (end := each.state.terminated or each.last_state.terminated) and end.exit_code:
            return each.name, each.state.terminated is None
    return None
