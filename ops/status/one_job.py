"""Follows the one job that a command names."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from trimtab.apis import Resource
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
        check_one_group([each.obj for each in (first, *others)])
        yield first
        async for nodes in views:
            same = [each for each in nodes if each.obj.metadata.uid == first.obj.metadata.uid]
            if not same:
                return
            if survey.outage and not same[0].has_ended:
                same[0].why = f"this may be out of date: {survey.outage}"
            yield same[0]


def check_one_group(found: Sequence[Resource]) -> None:
    """Two API groups may have a kind of one name, and each an object of one name."""
    if len(found) > 1:
        meant = " or ".join(f"{e.kind.lower()}.{e.resource_type.group}/{e.name}" for e in found)
        raise TrimtabError(f"there are several of that name; say {meant}")
