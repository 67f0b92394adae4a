"""Has each feature that lacks something stand aside and say why, while the others serve.

The unit is the controller, so a feature that lacks one kind still serves its other kinds.
"""

import socket
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import structlog

from trimtab.apis import Resource
from trimtab.controller import Client, Controller, Forbidden, Key, KindNotServed, TrimtabError
from trimtab.controller.client.client import connection_of
from trimtab.controller.manager.settings import Part, Service
from trimtab.controller.reconcile.group import ControllerGroup
from trimtab.controller.reconcile.workers import WorkerPool
from trimtab.controller.rest.connection import Connection
from trimtab.controller.retrying import poll, retry
from trimtab.controller.webhooks.admission import AdmissionHook
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, is_signed
from trimtab.features.report import LEFT, Lack, Report, publish, title

_CRD, _RIGHTS = "MissingCRD", "Forbidden"
_PACKAGE, _FEATURE, _FAILED = "MissingPackage", "MissingFeature", "Failed"
_REVIEW_SECONDS, _RETRY_SECONDS = 0.5, 5
# How soon a report that somebody deleted or edited is put back.
_REPUBLISH_SECONDS = 300
_LONGEST_MESSAGE = 500

log = structlog.get_logger()


class Why(NamedTuple):
    reason: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> "Why":
        text = " ".join(str(error).split())[:_LONGEST_MESSAGE]
        if isinstance(error, ImportError):
            return cls(_PACKAGE, f"the manager's image or environment lacks a package: {text}")
        if isinstance(error, KindNotServed):
            return cls(_CRD, text)
        if isinstance(error, Forbidden):
            # Drop the object's name: any user may read the report, and all objects fail alike.
            return cls(_RIGHTS, text.rpartition(" is forbidden: ")[2])
        is_explained = isinstance(error, TrimtabError)
        return cls(_FAILED, text if is_explained else f"{type(error).__name__}: {text}")


@dataclass(kw_only=True)
class Member:
    """A feature in one manager."""

    parts: Sequence[Part] = ()
    requires: Sequence[str | type[Resource]] = ()
    error: Exception | None = None
    """What kept the feature from being loaded, or its parts from being made."""
    failed_services: dict[Service, Why] = field(default_factory=dict)


class FeatureSupervisor:
    """A `Supervisor` for the features of one manager, by name."""

    def __init__(self, members: Mapping[str, Member], image: str, *, has_webhooks: bool) -> None:
        names = [name for name, member in members.items() if member.error and has_webhooks]
        self.unmade = f"trimtab could not start the feature {', '.join(names)}" if names else ""
        self._members, self._image = members, image
        self._lacks: list[Lack] = []
        self._may_serve: set[str] = set()
        self._unserved: dict[type[Resource], Why] = {}
        self._excuses: dict[object, str] = {}
        self._is_informed = False

    def excuse(self, hook: AdmissionHook[Any]) -> str:
        return self._excuses.get(hook, "")

    def problem(self) -> str:
        if not self._is_informed:
            return "not every kind has been tried yet"
        self.review()
        return "" if any(map(self._is_of_use, self._members)) else "; ".join(map(str, self._lacks))

    def supervised(self, name: str, service: Service) -> Service:
        """Wrap `service`, so that it waits for what its feature requires and may fail alone."""
        return partial(self._keep_running, name, service)

    def attach(self, group: ControllerGroup) -> None:
        self._group, self._is_informed, self._lacks = group, False, []
        self._clock = group.cache.connection.clock
        self._pools = {each.controller: each for each in group.pools}
        of_crds = (e for e in group.cache.informers.values() if e.scope.kind is DEFINITION_METADATA)
        self._crd_stores = [informer.source.store for informer in of_crds]
        help = "Whether a feature leaves some or all of its kinds unserved, for this reason."
        for name, member in self._members.items():
            member.failed_services.clear()
            if member.error:
                log.error("a feature could not be started", feature=name, exc_info=member.error)
            for reason in (LEFT, _CRD, _RIGHTS, _PACKAGE, _FEATURE, _FAILED):
                labels = {"feature": name, "reason": reason}
                gauge = group.metrics.gauge("trimtab_feature_standing_aside", help, **labels)
                gauge.set_function(partial(self._stands_aside, name, reason))
        self.review()

    async def run(self, client: Client) -> None:
        await self._group.answered()
        due = 0.0
        while True:
            if not self._is_informed or self._clock.monotonic() >= due:
                await self._look_up_required_kinds(connection_of(client))
                due, self._is_informed = self._clock.monotonic() + _RETRY_SECONDS, True
            self.review()
            await self._clock.sleep(_REVIEW_SECONDS)

    async def lead(self, client: Client) -> None:
        published, due, complaint = None, 0.0, ""
        while True:
            lacks, seconds = self._lacks, _REVIEW_SECONDS
            if self._is_informed and (lacks != published or self._clock.monotonic() >= due):
                replica, features = socket.gethostname(), list(self._members)
                report = Report(replica=replica, image=self._image, features=features, lacks=lacks)
                try:
                    await publish(client, report)
                except TrimtabError as error:
                    if complaint != str(error):
                        log.warning("cannot publish what the features lack", error=str(error))
                    complaint, seconds = str(error), _RETRY_SECONDS
                else:
                    published, complaint = lacks, ""
                    due = self._clock.monotonic() + _REPUBLISH_SECONDS
            await self._clock.sleep(seconds)

    def review(self) -> None:
        self._may_serve, self._excuses = set(), {}
        lacks = [lack for name in self._members for lack in self._review_feature(name)]
        # Until each kind has been tried, the reasons are incomplete and would only mislead.
        if not self._is_informed:
            return
        for lack in self._lacks:
            if lack not in lacks:
                log.info("a lack has ended", feature=lack.feature, was=lack.message)
        for lack in lacks:
            if lack not in self._lacks:
                say = log.info if lack.reason == LEFT else log.warning
                fields = {"kinds": list(lack.kinds), "reason": lack.reason, "why": lack.message}
                say("a feature stands aside", feature=lack.feature, **fields)
        self._lacks = lacks

    async def _look_up_required_kinds(self, connection: Connection) -> None:
        """Uses discovery, which needs no right to the kind. An outage changes no verdict."""
        for kind in {each for member in self._members.values() for each in member.requires}:
            if not isinstance(kind, str):
                connection.forget(kind)
                try:
                    await connection.served(kind)
                    self._unserved.pop(kind, None)
                except TrimtabError as error:
                    if isinstance(error, KindNotServed):
                        self._unserved[kind] = Why.of(error)

    def _review_feature(self, name: str) -> list[Lack]:
        """Holds or releases the feature's pools, and excuses its webhooks."""
        member, whole = self._members[name], self._whole_lack(name)
        may_serve = not whole and (self._is_informed or not member.requires)
        if may_serve:
            self._may_serve.add(name)
        whys: dict[str, Why] = {}
        held: dict[str, Why] = {}
        for pool in self._pools_of(name):
            kind, refusal = title(pool.controller.kind), self._refusal(pool)
            pool.hold(bool(refusal) or not may_serve)
            if refusal:
                held.setdefault(kind, refusal)
            # A lacking right or package holds no pool: only a retry can show that the lack ended.
            failure = next(map(Why.of, pool.lacking.values()), None)
            if why := self._left_to_operator(pool) or refusal or failure:
                whys.setdefault(kind, why)
        for hook in (part for part in member.parts if isinstance(part, AdmissionHook)):
            if whole or title(hook.kind) in held:
                self._excuses[hook] = f"trimtab's feature {name} stands aside"
        kinds: defaultdict[Why, list[str]] = defaultdict(list)
        for kind, why in whys.items():
            kinds[why].append(kind)
        for failed in member.failed_services.values():
            kinds[failed] = []
        found: Mapping[Why, list[str]] = {whole: []} if whole else kinds
        return [
            Lack(feature=name, kinds=tuple(titles), reason=why.reason, message=why.message)
            for why, titles in found.items()
        ]

    def _whole_lack(self, name: str, dependents: tuple[str, ...] = ()) -> Why | None:
        member = self._members[name]
        if member.error:
            return Why.of(member.error)
        for required in member.requires:
            if not isinstance(required, str):
                if required in self._unserved:
                    return self._unserved[required]
                continue
            if required not in self._members:
                problem = "which is not installed or not among the manager's --features"
                return Why(_FEATURE, f"it requires the feature {required}, {problem}")
            # Features may require each other.
            if required not in dependents and not self._is_of_use(required, (*dependents, name)):
                return Why(_FEATURE, f"it requires the feature {required}, which stands aside")
        return None

    def _is_of_use(self, name: str, dependents: tuple[str, ...] = ()) -> bool:
        """Whether some kind of the feature is served, by trimtab or by the kind's own operator."""
        if self._whole_lack(name, dependents):
            return False
        if not (pools := self._pools_of(name)):
            return not self._members[name].failed_services
        return any(self._left_to_operator(each) or not self._refusal(each) for each in pools)

    def _pools_of(self, name: str) -> list[WorkerPool]:
        parts = self._members[name].parts
        return [self._pools[part] for part in parts if isinstance(part, Controller)]

    def _refusal(self, pool: WorkerPool) -> Why | None:
        return next(map(Why.of, pool.refusals()), None)

    def _left_to_operator(self, pool: WorkerPool) -> Why | None:
        stand_in, own = pool.controller.reconcile, pool.controller.kind.resource_type
        if not isinstance(stand_in, StandIn):
            return None
        crds = (store.entries.get(Key("", own.crd_name)) for store in self._crd_stores)
        for entry in filter(None, crds):
            if not is_signed(entry.json) or stand_in.verdicts.get(entry.resource_version) is False:
                message = "another operator installed the CRD"
                if isinstance(pool.primary_refusal, KindNotServed):
                    message += f", which does not serve {own.api_version}"
                return Why(LEFT, message)
        return None

    def _stands_aside(self, name: str, reason: str) -> bool:
        return any((lack.feature, lack.reason) == (name, reason) for lack in self._lacks)

    async def _keep_running(self, name: str, service: Service, client: Client) -> None:
        run = partial(self._run_service, name, service, client)
        await retry(run, _RETRY_SECONDS, on=Exception, clock=self._clock)

    async def _run_service(self, name: str, service: Service, client: Client) -> None:
        async def may_serve() -> bool:
            return name in self._may_serve

        await poll(may_serve, _REVIEW_SECONDS, clock=self._clock)
        failed = self._members[name].failed_services
        # A service counts as mended once it has run for a while, so that no report flickers.
        mending = self._clock.call_later(_RETRY_SECONDS, partial(failed.pop, service, None))
        try:
            await service(client)
        except Exception as error:
            if failed.get(service) != Why.of(error):
                # A lacking right is no fault in the code, so a traceback would explain nothing.
                cause = {"why": str(error)} if isinstance(error, Forbidden) else {"exc_info": error}
                log.error("a feature's service failed; will restart it", feature=name, **cause)
            failed[service] = Why.of(error)
            raise
        finally:
            mending.cancel()
        failed.pop(service, None)
