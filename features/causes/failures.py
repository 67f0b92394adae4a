"""Reads why a job's pods failed, while their logs are still there to be read."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from trimtab.apis.core.v1 import Pod
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Context
from trimtab.controller.errors import TrimtabError
from trimtab.plugins.pod_problems import container_statuses, pod_problems
from trimtab.plugins.tasks.diagnosis import first_crashed

# A controller that calls `first_failure` must declare this rule.
LOGS = PolicyRule(api_groups=[""], resources=["pods/log"], verbs=["get"])
# torchrun's own summary follows a script's error, and takes some 20 lines for each rank.
_LAST_LINES, _LONGEST_LINE, _LONGEST_MESSAGE = 300, 1000, 1500
_LOG_SECONDS = 10


async def first_failure(pods: Sequence[Pod], ctx: Context) -> str:
    """The pod that failed first, with its exit code and its error, or an empty text."""
    if not (first := first_crashed(pods, ctx.now())):
        return ""
    pod = first.model_copy(deep=True)
    for container in container_statuses(pod):
        end = container.state.terminated or container.last_state.terminated
        if not (end and end.exit_code):
            continue
        if end.reason == "OOMKilled":
            end.message = None
        elif not _is_deliberate(end.message, pod, container.name):
            # A job must end even if its node cannot be reached.
            with suppress(TrimtabError, TimeoutError):
                is_earlier = container.state.terminated is None
                log = ctx.client.logs(
                    pod.name, container=container.name, previous=is_earlier, tail=_LAST_LINES
                )
                async with asyncio.timeout(_LOG_SECONDS):
                    end.message = "\n".join([line[:_LONGEST_LINE] async for line in log])
    return f"pod {pod.name} {'; '.join(pod_problems(pod)) or 'failed'}"[:_LONGEST_MESSAGE]


def _is_deliberate(message: str | None, pod: Pod, name: str) -> bool:
    """Whether the container wrote its termination message itself."""
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    policy = next(
        (each.termination_message_policy for each in containers if each.name == name), None
    )
    return bool(message) and policy != "FallbackToLogsOnError"
