"""One end of a copy: a path, and a way to run `trimtab.jobtools.transfer` where that path is."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import PIPE
from typing import Literal

from trimtab.apis.core.v1 import Pod, PodSecurityContext, PodSpec
from trimtab.controller import Client, ConnectionFailed, TrimtabError
from trimtab.controller.client.processes import Process, communicate
from trimtab.jobtools.transfer.stream import DENIED, Denial
from trimtab.ops.copying import pods
from trimtab.ops.copying.helper import helper_pod

_MODULE = "trimtab.jobtools.transfer"
_QUOTED_BYTES = 2000


class Denied(TrimtabError):
    def __init__(self, message: str, denial: Denial) -> None:
        super().__init__(message)
        self.denial = denial


class Transcript:
    """Keeps the end of what a process says."""

    def __init__(self) -> None:
        self.stdout = self.stderr = b""

    def take(self, stream: str, data: bytes) -> None:
        setattr(self, stream, (getattr(self, stream) + data)[-_QUOTED_BYTES:])

    def check(self, code: int) -> None:
        problem = self.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if code == DENIED:
            raise Denied(problem, Denial(*json.loads(self.stdout)))
        if _MODULE in problem:
            problem += "; give an --image of this command's release"
        if code:
            raise TrimtabError(problem or f"the program that copies exited with {code}")


@dataclass(frozen=True)
class End:
    path: str
    pod: tuple[Client, str] | None = None
    """With no pod, the program runs on this machine."""

    def start(self, action: str, *, stdin: bool = False) -> AbstractAsyncContextManager[Process]:
        arguments = ["-m", _MODULE, action, self.path]
        if self.pod is None:
            return _here(sys.executable, "-P", *arguments)
        client, name = self.pod
        return client.spawn(name, ["python", *arguments], container=pods.CONTAINER, stdin=stdin)

    async def check(self, *, writes: bool) -> None:
        said = Transcript()
        async with self.start("check-writing" if writes else "check-reading") as process:
            said.check(await communicate(process, None, said.take))


@asynccontextmanager
async def in_pod(
    client: Client, spec: PodSpec, path: str, say: Callable[[str], None], *, writes: bool
) -> AsyncIterator[End]:
    """Yield an end that may use `path`. No manifest tells who owns files, so the pod finds out."""
    is_on_node = any(each.host_path for each in spec.volumes)
    tried, denied = [pods.ROOT if is_on_node else PodSecurityContext()], None
    while True:
        is_open = False
        try:
            async with helper_pod(client, pods.run_as(spec, tried[-1]), say) as name:
                end = End(path, (client, name))
                if spec.volumes:
                    await end.check(writes=writes)
                is_open = True
                yield end
                return
        except Denied as error:
            others = pods.identities_after(error.denial, writes=writes)
            untried = [each for each in others if each not in tried]
            if is_open or not untried:
                raise
            tried.append(untried[0])
            denied = f"{error} (it belongs to {error.denial.user}:{error.denial.group})"
            say(f"{denied}; trying with {json.dumps(untried[0].to_dict())}")
            # A kubelet gives a volume no `fsGroup` while another pod has it mounted. If the refused
            # pod lingers, the next one may still work beside it.
            with suppress(TimeoutError):
                await client.wait_until_gone(Pod, name)
        except TrimtabError as error:
            if is_open or denied is None:
                raise
            raise TrimtabError(f"{denied}, and {error}") from None


@asynccontextmanager
async def _here(*command: str) -> AsyncIterator[Process]:
    # In a session of its own, Ctrl-C cannot stop a receiver between two renames.
    child = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=1 << 20, start_new_session=True
    )
    try:
        yield _Child(child)
    finally:
        if child.returncode is None and command[-2] not in ("receive", "overwrite"):
            with suppress(ProcessLookupError):
                child.kill()
        assert child.stdin
        child.stdin.close()
        await child.communicate()


class _Child(Process):
    """A process of this machine, which is talked to as one in a pod is."""

    def __init__(self, child: asyncio.subprocess.Process) -> None:
        assert child.stdin and child.stdout and child.stderr
        self._child, self._stdin = child, child.stdin
        self._stdout, self._stderr = child.stdout, child.stderr

    async def __aiter__(self) -> AsyncIterator[tuple[Literal["stdout", "stderr"], bytes]]:
        while data := await self._stdout.read(1 << 20):
            yield "stdout", data
        yield "stderr", await self._stderr.read()

    async def write(self, data: bytes) -> None:
        try:
            self._stdin.write(data)
            await self._stdin.drain()
        except ConnectionError:
            raise ConnectionFailed("the program that copies has ended") from None

    async def close_stdin(self) -> None:
        self._stdin.close()

    async def wait(self) -> int:
        return await self._child.wait()
