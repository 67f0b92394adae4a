"""Probes and lifecycle hooks."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiohttp

from trimtab.apis.core.v1 import Container, HTTPGetAction, LifecycleHandler, Probe
from trimtab.controller.tasks import cancel
from trimtab.local.joining import join
from trimtab.local.namespaces import NetworkNamespace
from trimtab.local.network.proxy import Endpoint
from trimtab.local.sandbox import Sandbox, StartError

_MESSAGE_BYTES = 1024
_OUTPUT_SECONDS = 0.5


@dataclass(frozen=True)
class Prober:
    """Acts on one running container. Connections come from its node, as a kubelet's do."""

    container: Container
    sandbox: Sandbox
    pid: int
    address: str
    node: NetworkNamespace

    async def verdicts(self, probe: Probe) -> AsyncIterator[str | None]:
        """Probe for ever. Once a threshold is met, yield `None` for a pass or else the cause."""
        await asyncio.sleep(probe.initial_delay_seconds or 0)
        successes = failures = 0
        while True:
            try:
                async with asyncio.timeout(probe.timeout_seconds or 1):
                    failure = await self.perform(probe)
            except TimeoutError:
                failure = f"no answer in {probe.timeout_seconds or 1} s"
            successes, failures = (0, failures + 1) if failure else (successes + 1, 0)
            if successes >= (probe.success_threshold or 1):
                yield None
            elif failures >= (probe.failure_threshold or 3):
                yield failure
            await asyncio.sleep(probe.period_seconds or 10)

    async def perform(self, action: Probe | LifecycleHandler) -> str | None:
        """Run a probe or a hook once, and return the cause if it fails."""
        try:
            if action.exec:
                return await self._execute(action.exec.command)
            if action.http_get:
                return await self._get(action.http_get)
            if target := action.tcp_socket:
                endpoint = Endpoint(self.node, target.host or self.address, self._port(target.port))
                _, writer = await endpoint.connect()
                writer.close()
            elif isinstance(action, LifecycleHandler) and action.sleep:
                await asyncio.sleep(action.sleep.seconds)
        except (OSError, ValueError, StartError, aiohttp.ClientError) as error:
            return str(error) or type(error).__name__
        return None

    async def _execute(self, command: list[str]) -> str | None:
        output = bytearray()

        async def keep_start(stream: int) -> None:
            async for data in process.read(stream):
                output.extend(data[: _MESSAGE_BYTES - len(output)])

        async with join(self.sandbox, self.pid, command) as process:
            readers = [asyncio.create_task(keep_start(each)) for each in process.outputs]
            try:
                # A success needs no output, which a child of the command may keep open.
                if code := await process.wait():
                    await asyncio.wait(readers, timeout=_OUTPUT_SECONDS)
            finally:
                process.kill()
                await cancel(*readers)
        return f"exit code {code} {output.decode(errors='replace')}".strip() if code else None

    async def _get(self, action: HTTPGetAction) -> str | None:
        origin = f"{action.host or self.address}:{self._port(action.port)}"
        url = f"{(action.scheme or 'http').lower()}://{origin}/{(action.path or '').lstrip('/')}"
        headers = [(header.name, header.value) for header in action.http_headers]
        connector = aiohttp.TCPConnector(ssl=False, socket_factory=lambda _: self.node.socket())
        async with (
            aiohttp.ClientSession(connector=connector) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            return None if 200 <= response.status < 400 else f"HTTP status {response.status}"

    def _port(self, port: int | str | None) -> int:
        if isinstance(port, int):
            return port
        for declared in self.container.ports:
            if declared.name == port:
                return declared.container_port
        raise ValueError(f'the container has no port named "{port}"')
