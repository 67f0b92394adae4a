"""Answers an exec on the fake, with a function that the test supplies."""

import asyncio
from collections.abc import Callable
from subprocess import CompletedProcess
from typing import Any, TypeAlias
from urllib.parse import parse_qs

import msgspec

from trimtab.apis.core.v1 import Pod
from trimtab.controller.client.processes import CLOSE, STATUS, STDERR, STDIN, STDOUT
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import Refusal, not_imitated

# From a pod, a command and its standard input, to its standard output or its whole result.
ExecHandler: TypeAlias = Callable[[Pod, list[str], bytes], "str | bytes | CompletedProcess[Any]"]


class FakeCommand:
    """A socket. The handler runs once standard input is closed."""

    def __init__(self, handler: ExecHandler | None, pod: Json, query: str) -> None:
        given, self._pod = parse_qs(query, keep_blank_values=True), Pod.from_dict(pod)
        if handler is None:
            raise not_imitated("pods/exec, unless you set `cluster.on_exec`")
        spec, [container] = self._pod.spec, given.get("container", [""])
        if not container and len(spec.containers) > 1:
            raise Refusal(400, f"a container name must be specified for pod {self._pod.name}")
        if container and all(
            e.name != container for e in (*spec.containers, *spec.init_containers)
        ):
            raise Refusal(400, f"container {container} is not valid for pod {self._pod.name}")
        self._handler, self._command = handler, given["command"]
        self._stdin, self._has_stdin = bytearray(), asyncio.Event()
        if "stdin" not in given:
            self._has_stdin.set()
        self._messages: list[bytes] | None = None

    async def send(self, message: bytes) -> None:
        if message[:1] == STDIN:
            self._stdin += message[1:]
        elif message == CLOSE + STDIN:
            self._has_stdin.set()

    async def receive(self) -> bytes | None:
        await self._has_stdin.wait()
        if self._messages is None:
            self._messages = self._run()
        return self._messages.pop(0) if self._messages else None

    async def close(self) -> None:
        """There is nothing to release."""

    def _run(self) -> list[bytes]:
        done = self._handler(self._pod, self._command, bytes(self._stdin))
        if not isinstance(done, CompletedProcess):
            done = CompletedProcess(self._command, 0, done)
        status = {"details": {"causes": [{"reason": "ExitCode", "message": str(done.returncode)}]}}
        outputs = {STDOUT: done.stdout, STDERR: done.stderr, STATUS: msgspec.json.encode(status)}
        return [
            channel + (data.encode() if isinstance(data, str) else data or b"")
            for channel, data in outputs.items()
        ]
