"""Holds the latest view of the jobs, which all open pages share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Literal

from trimtab.apis import Resource
from trimtab.controller import Client, TrimtabError
from trimtab.controller.retrying import retry
from trimtab.ops.status.survey import NothingToShow, Survey
from trimtab.ops.status.tree import Node

State = Literal["loading", "ready", "forbidden", "uninstalled", "disconnected"]
_RETRY_SECONDS = 2


def address_of(obj: Resource) -> str:
    """Names an object in URLs. The group is there because Sedna's and Neptune's kinds are alike."""
    kind = f"{obj.kind}.{obj.resource_type.group}".removesuffix(".")
    return f"{obj.namespace}/{kind}/{obj.name}"


class Board:
    """With no `namespace` it shows all, or the context's alone if the user may not list all."""

    def __init__(self, client: Client, namespace: str | None) -> None:
        self.client, self._wanted = client, namespace
        self.namespace = namespace
        self.survey = Survey(client, namespace, None)
        self.state: State = "loading"
        self.problem = ""
        self.jobs: list[Node] = []
        self.nodes: dict[str, Node] = {}
        """Every node of every job, by its address."""
        self.has_view = asyncio.Event()
        self._changed = asyncio.Event()

    async def run(self) -> None:
        await retry(self._attempt, _RETRY_SECONDS, on=TrimtabError)

    async def changes(self, every: float | None = None) -> AsyncIterator[None]:
        """Yield now, after each change, and at the latest after `every` seconds."""
        while True:
            changed = self._changed
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(every):
                    await changed.wait()

    async def _attempt(self) -> None:
        try:
            try:
                await self._follow(self._wanted)
            except NothingToShow:
                if self._wanted or not self.survey.hidden:
                    raise
                await self._follow(self.client.namespace)
        except NothingToShow as error:
            self._announce("forbidden" if self.survey.hidden else "uninstalled", str(error))
            raise
        except TrimtabError as error:
            self._announce("disconnected", str(error))
            raise

    async def _follow(self, namespace: str | None) -> None:
        self.survey, self.namespace = Survey(self.client, namespace, None), namespace
        async with aclosing(self.survey.follow()) as views:
            async for jobs in views:
                self.jobs = jobs
                self.nodes = {address_of(each.obj): each for job in jobs for each in job.walk()}
                self.has_view.set()
                outage = self.survey.outage
                self._announce("disconnected" if outage else "ready", outage)

    def _announce(self, state: State, problem: str) -> None:
        self.state, self.problem = state, problem
        self._changed.set()
        self._changed = asyncio.Event()
