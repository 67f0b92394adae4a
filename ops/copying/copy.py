"""Joins the two ends of a copy."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from trimtab.controller import Client, TrimtabError
from trimtab.controller.client.processes import Process, communicate
from trimtab.features import Location
from trimtab.features.report import read_report
from trimtab.jobtools.storage import urls
from trimtab.jobtools.transfer.stream import Header, Refusal, header_in
from trimtab.ops.copying import pods
from trimtab.ops.copying.addresses import Address, locate, parse
from trimtab.ops.copying.ends import End, Transcript, in_pod

_CLEANING_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class Copier:
    connect: Callable[[], Client]
    """It is called only if an end is in the cluster."""
    force: bool = False
    secret: str = ""
    """The Secret for an s3 URL. Without one, this machine's own AWS identity is used."""
    node: str = ""
    image: str = ""
    say: Callable[[str], None] = lambda text: None
    show: Callable[[int, int], None] = lambda done, size: None
    """It is given the bytes that have passed, and the bytes of all files."""

    async def copy(self, source: str, destination: str) -> Header:
        origin, target = parse(source), parse(destination)
        if origin.is_local and target.is_local:
            forms = "KIND/NAME[:PATH] with a known kind, pvc/NAME:PATH, node/NAME:PATH or a URL"
            raise TrimtabError(f"both paths are on this machine; one must be {forms}")
        async with AsyncExitStack() as stack:
            needs_cluster = origin.kinds or target.kinds or self.secret
            client = await stack.enter_async_context(self.connect()) if needs_cluster else None
            sender = await self._open(origin, client, stack, writes=False)
            receiver = await self._open(target, client, stack, writes=True)
            async with sender.start("send") as sending:
                return await self._pump(sending, receiver)

    async def _open(
        self, address: Address, client: Client | None, stack: AsyncExitStack, *, writes: bool
    ) -> End:
        if address.is_local:
            end = End(f"{Path(address.path).absolute()}{'/' * address.path.endswith('/')}")
            await end.check(writes=writes)
            return end
        location, rest = Location(path=address.path), "/" * address.path.endswith("/")
        if client and address.kinds:
            location, rest = await locate(client, address, self.node, None if writes else self.say)
        try:
            location, path = self._completed(location, rest, writes=writes)
        except ValueError as error:
            raise TrimtabError(str(error)) from None
        if not (client and (location.volume or location.secret)):
            return End(path)
        spec = await pods.pod_for(client, location, await self._image(client), writes=writes)
        return await stack.enter_async_context(in_pod(client, spec, path, self.say, writes=writes))

    def _completed(self, location: Location, rest: str, *, writes: bool) -> tuple[Location, str]:
        """The location with its volume or its Secret, and the whole path as the program sees it."""
        path = location.path
        if urls.is_web(path):
            if writes:
                raise TrimtabError(f"{urls.shown(path)} is a web URL, which can only be read")
            inside = rest.strip("/")
            return Location(path=path), urls.join(path, inside) if inside else path
        if urls.is_remote(path):
            location = Location(path=urls.checked(path), secret=location.secret or self.secret)
            path = location.path
        elif not location.node and (location.volume is None or location.volume.host_path):
            raise TrimtabError(f"nothing says which node has {path}; name it with --node")
        elif location.volume is None:
            location, path = pods.on_node(location, is_folder=bool(rest), writes=writes)
        return location, f"{path}/{rest.lstrip('/')}" if rest else path

    async def _image(self, client: Client) -> str:
        if self.image:
            return self.image
        if report := await read_report(client):
            return report.image
        problem = "the pod that copies needs trimtab's image, and no manager that names it is seen"
        raise TrimtabError(f"{problem}; give --image")

    async def _pump(self, sending: Process, receiver: End) -> Header:
        async with aclosing(self._output_of(sending)) as chunks:
            first = await anext(chunks, b"")
            header, said, failure = _header_at(first), Transcript(), None

            async def feed() -> AsyncIterator[bytes]:
                """Ending early makes the receiver drop what it has."""
                nonlocal failure
                yield first
                done = 0
                try:
                    async for chunk in chunks:
                        # The receiver prints something only once it has failed.
                        if said.stdout:
                            return
                        yield chunk
                        self.show(min(done := done + len(chunk), header.size), header.size)
                except TrimtabError as error:
                    failure = error

            action = "overwrite" if self.force else "receive"
            async with receiver.start(action, stdin=True) as receiving:
                try:
                    code = await communicate(receiving, feed(), said.take)
                except asyncio.CancelledError:
                    await _let_clean_up(receiving)
                    raise
        if code and failure:
            raise failure
        said.check(code)
        self.show(header.size, header.size)
        return header

    @staticmethod
    async def _output_of(sending: Process) -> AsyncGenerator[bytes]:
        """The first chunk holds the whole header."""
        said, start = Transcript(), b""
        async for stream, data in sending:
            if stream == "stderr":
                said.take(stream, data)
            elif b"\n" in start:
                yield data
            elif b"\n" in (start := start + data):
                yield start
                start = b"\n"
        said.check(await sending.wait())


def _header_at(start: bytes) -> Header:
    try:
        return header_in(start.partition(b"\n")[0])
    except Refusal as error:
        raise TrimtabError(str(error)) from None


async def _let_clean_up(receiving: Process) -> None:
    """The receiver's pod is about to be deleted, which would leave its draft behind."""
    with suppress(TrimtabError, TimeoutError):
        async with asyncio.timeout(_CLEANING_SECONDS):
            await receiving.close_stdin()
            await receiving.wait()
