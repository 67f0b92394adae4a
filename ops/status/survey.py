"""Reads jobs, their children, Events and logs from a cluster, and follows their changes."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, suppress

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Event, Pod
from trimtab.apis.kueue.v1beta2 import Workload
from trimtab.controller import Client, Informer, Key, TrimtabError
from trimtab.controller.cache.informer import shared_informer_of
from trimtab.controller.cache.shared_informer import SharedInformer
from trimtab.controller.documents import shown
from trimtab.controller.errors import Forbidden, KindNotServed, ModelMismatch
from trimtab.features.causes.failures import parted
from trimtab.features.report import Lack, read_lacks
from trimtab.ops.status import built_in, waits
from trimtab.ops.status.queues import Sight, explain_queues
from trimtab.ops.status.tree import Node, Summarized, jobs_among, nodes_of, summarized, summarizers
from trimtab.plugins.pod_problems import container_statuses
from trimtab.plugins.url_tokens import without_tokens

_LAST_LINES, _MOST_LOGS, _LONGEST_LINE = 5, 3, 4096
_REDRAW_SECONDS, _CHECK_SECONDS, _REPORT_SECONDS, _KIND_SECONDS = 0.2, 1, 10, 15
# Only Events tell of a missing volume, or of an image that takes long to pull.
_EVENTS = ("type=Warning", "reason=Pulling", "reason=Pulled")


class NothingToShow(TrimtabError):
    """No kind of job can be listed."""


class Survey:
    """A view of the jobs in `namespace`, or of one `subject` as `KIND/NAME`. `None` means all."""

    def __init__(self, client: Client, namespace: str | None, subject: str | None) -> None:
        self._client, self._namespace = client, namespace
        self._kinds = summarizers()
        self._subject = self._parse(subject) if subject else None
        self._changed = asyncio.Event()
        self._informers: list[SharedInformer] = []
        self._events: list[SharedInformer] | None = None
        self._known: dict[SharedInformer, dict[tuple[Key, str], Summarized]] = {}
        self._reported_at = self._tried_at = -math.inf
        self._report_warnings: list[str] = []
        self.hidden: list[str] = []
        """The kinds that the user may not list."""
        self.lacks: list[Lack] = []
        """What the manager's features lack, as of the latest view."""
        self.warnings: list[str] = []
        """What the latest view leaves out because it could not be read."""
        self.outage = ""
        """Why the latest view may be out of date."""

    async def follow(self) -> AsyncGenerator[list[Node]]:
        """Yield the trees now, and again after each change. Views share their objects."""
        async with AsyncExitStack() as stack:
            await self._start(stack)
            is_first = True
            while True:
                began = time.process_time()
                self._changed.clear()
                self.outage = self._outage()
                await self._read_report()
                self.warnings = [*self._report_warnings]
                nodes = nodes_of(self._objects(self._informers))
                explain_queues(jobs_among(nodes), self._sight_of_workloads())
                roots = self._chosen(nodes, must_exist=is_first)
                await self._explain(roots, nodes, stack)
                # With many jobs a view takes long, and a busy cluster must not take a whole core.
                pause = max(_REDRAW_SECONDS, 2 * (time.process_time() - began))
                yield roots
                await self._next_change(stack)
                await asyncio.sleep(_REDRAW_SECONDS if is_first else pause)
                is_first = False

    async def _start(self, stack: AsyncExitStack) -> None:
        await self._add_kinds(stack)
        if all(each.scope.kind in built_in.KINDS for each in self._informers):
            problem = "this cluster has no trimtab CRD; `trimtab install` adds them"
            if self.hidden:
                problem = f"this user may not list {self.hidden[0]}"
            raise NothingToShow(f"there are no jobs to show: {problem}")

    async def _add_kinds(self, stack: AsyncExitStack) -> None:
        """Begin to watch the kinds that are not watched yet. Their CRDs or roles may come late."""
        self._tried_at, watched = time.monotonic(), {each.scope.kind for each in self._informers}
        kinds = [each for each in self._kinds if each not in watched]
        # All are awaited before an error is raised, so that none starts after the stack has closed.
        tries = (self._inform(stack, each) for each in kinds)
        results = dict(
            zip(kinds, await asyncio.gather(*tries, return_exceptions=True), strict=True)
        )
        if started := [each for each in results.values() if isinstance(each, SharedInformer)]:
            self._informers += started
            self._changed.set()
        for each in results.values():
            if not isinstance(each, SharedInformer | Forbidden | KindNotServed):
                raise each
        self.hidden = [k.resource_type.plural for k in kinds if isinstance(results[k], Forbidden)]

    async def _inform(
        self, stack: AsyncExitStack, kind: type[Resource], fields: str | None = None
    ) -> SharedInformer:
        informer = Informer(self._client, kind, namespace=self._namespace, fields=fields)
        shared = shared_informer_of(await stack.enter_async_context(informer))
        shared.listeners.append(lambda _: self._changed.set())
        return shared

    async def _next_change(self, stack: AsyncExitStack) -> None:
        """An informer tells nobody that it has lost the server, so that is polled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._changed.wait()
            if not self.outage and time.monotonic() > self._tried_at + _KIND_SECONDS:
                with suppress(TrimtabError):
                    await self._add_kinds(stack)
            if self._changed.is_set() or bool(self.outage) != bool(self._outage()):
                return

    def _outage(self) -> str:
        return next((str(e.error) for e in self._informers if e.error and not e.is_absent), "")

    def _sight_of_workloads(self) -> Sight:
        if any(each.scope.kind is Workload for each in self._informers):
            return "listed"
        return "hidden" if Workload.resource_type.plural in self.hidden else "absent"

    def _objects(self, informers: list[SharedInformer]) -> list[Summarized]:
        """Skip, with a warning, objects that do not fit our model, as under another's CRD."""
        found: list[Summarized] = []
        for informer in informers:
            # Decoding and summarizing are most of a view's cost, so each version gets them once.
            before, now = self._known.get(informer, {}), {}
            for entry in informer.source.store.entries.values():
                version = entry.key, entry.resource_version
                try:
                    now[version] = before.get(version) or summarized(
                        entry.decode(informer.scope.kind), self._kinds
                    )
                except ModelMismatch as error:
                    self.warnings.append(str(error))
            self._known[informer] = now
            found += now.values()
        return found

    async def _read_report(self) -> None:
        if self.outage or time.monotonic() < self._reported_at + _REPORT_SECONDS:
            return
        self._reported_at = time.monotonic()
        try:
            self.lacks, self._report_warnings = await read_lacks(self._client), []
        except TrimtabError as error:
            # The jobs are worth showing all the same.
            self.lacks, self._report_warnings = [], [str(error)]

    def _parse(self, subject: str) -> tuple[list[type[Resource]], str]:
        word, _, name = subject.partition("/")
        kinds = kinds_called(word, self._kinds)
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

    async def _explain(
        self, roots: list[Node], everything: list[Node], stack: AsyncExitStack
    ) -> None:
        waits.adopt_strays(everything)
        nodes = [node for root in roots for node in root.walk()]
        if self._events is None and not self.outage and any(map(waits.needs_events, nodes)):
            self._events = []
            for fields in _EVENTS:
                with suppress(TrimtabError):
                    self._events.append(await self._inform(stack, Event, fields))
        events = [obj for obj, _ in self._objects(self._events or []) if isinstance(obj, Event)]
        waits.explain(roots, everything, events)
        root_ids = set(map(id, roots))
        for node in nodes:
            node.why, lines = parted(node.why)
            # The objects below a job repeat its failure, so the lines are shown only once.
            node.last_lines = lines if id(node) in root_ids else []
        if self._subject and not self.outage:
            for node in [*filter(has_crashed, nodes)][:_MOST_LOGS]:
                node.last_lines = await crash_lines(self._client, node) or node.last_lines


def kinds_called(word: str, kinds: Iterable[type[Resource]]) -> list[type[Resource]]:
    """The kinds that `word` means, as in `trainjob`, `ji` or `models.sedna.io`."""
    short, _, group = word.lower().partition(".")
    types = {kind: kind.resource_type for kind in kinds}
    # The list shows no groups, so a short name stands for its kind in each.
    meant = {e.kind for e in types.values() if short in (*e.short_names, e.kind.lower(), e.plural)}
    return [kind for kind, own in types.items() if own.kind in meant and group in ("", own.group)]


def has_crashed(node: Node) -> bool:
    return _crashed_container(node) is not None


async def crash_lines(client: Client, node: Node) -> list[str]:
    """The last lines of a pod's crashed container, or none if its log cannot be read."""
    lines: list[str] = []
    if crashed := _crashed_container(node):
        log = client.logs(
            node.obj.name,
            namespace=node.obj.namespace,
            container=crashed[0],
            previous=crashed[1],
            tail=_LAST_LINES,
        )
        with suppress(TrimtabError):
            async for line in log:
                parts = without_tokens(line)[-_LONGEST_LINE:].splitlines() or [""]
                lines = [*lines, *parts][-_LAST_LINES:]
    return lines


def _crashed_container(node: Node) -> tuple[str, bool] | None:
    """The name of a pod's crashed container, and whether it has been started again since."""
    if not (isinstance(node.obj, Pod) and node.why):
        return None
    for each in container_statuses(node.obj):
        if (end := each.state.terminated or each.last_state.terminated) and end.exit_code:
            return each.name, each.state.terminated is None
    return None
