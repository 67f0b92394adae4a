"""Follows the one job that a command names."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from trimtab.controller import Client, TrimtabError
from trimtab.ops.status.survey import Survey
from trimtab.ops.status.tree import Node

# Each new object waits for a moment, so a reason is worth telling only once it is this old.
LASTING_SECONDS = 2


async def follow_job(client: Client, subject: str) -> AsyncGenerator[Node]:
    """Yield the tree of `KIND/NAME` now and after each change, until the job is gone.

    A job that is made anew under the same name is another job.
    """
    survey = Survey(client, client.namespace, subject)
    async with aclosing(survey.follow()) as views:
        first, *others = await anext(views)
        if others:
            meant = [f"{e.obj.kind.lower()}.{e.obj.resource_type.group}" for e in (first, *others)]
            raise TrimtabError(f"{first.title} is in several groups; say {' or '.join(meant)}")
        yield first
        async for nodes in views:
            same = [each for each in nodes if each.obj.metadata.uid == first.obj.metadata.uid]
            if not same:
                return
            yield same[0]
