"""Forwards the connections to a port on loopback to a port of a pod."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import structlog

from trimtab.controller.client.processes import CHUNK
from trimtab.controller.errors import ConnectionFailed, TrimtabError
from trimtab.controller.rest.transport import Socket
from trimtab.controller.tasks import cancel

PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\x00", b"\x01"
# The protocol cannot pass on that one side has finished writing. So once the local side has, the
# connection ends after this much silence.
_LAST_WORDS_SECONDS = 5

log = structlog.get_logger()


@asynccontextmanager
async def forwarding(
    connect: Callable[[], AbstractAsyncContextManager[Socket]], local_port: int
) -> AsyncIterator[int]:
    tasks, last_problem = set[asyncio.Task[None]](), ""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal last_problem
        try:
            async with connect() as socket:
                await _relay(socket, reader, writer)
        except TrimtabError as error:
            last_problem = str(error)
            log.warning("a forwarded connection failed", error=last_problem)
            writer.transport.abort()
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, "127.0.0.1", local_port)
    try:
        yield server.sockets[0].getsockname()[1]
    except Exception as error:
        # The caller's own client has seen only a closed connection.
        if last_problem:
            error.add_note(f"a forwarded connection failed: {last_problem}")
        raise
    finally:
        server.close()
        await cancel(*tasks)


async def _relay(
    socket: Socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    def wait_a_little() -> None:
        if not silence.expired():
            silence.reschedule(asyncio.get_running_loop().time() + _LAST_WORDS_SECONDS)

    async def send() -> None:
        with suppress(ConnectionError, ConnectionFailed):
            while data := await reader.read(CHUNK):
                await socket.send(_DATA + data)
        wait_a_little()

    greeted = set[bytes]()
    with suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(None) as silence:
            sending = asyncio.create_task(send())
            try:
                while (message := await socket.receive()) is not None:
                    # Each channel begins with the port's number, in two bytes.
                    channel, data = message[:1], message[1 if message[:1] in greeted else 3 :]
                    greeted.add(channel)
                    if channel == _ERROR and data:
                        raise ConnectionFailed(data.decode(errors="replace"))
                    writer.write(data)
                    silence.reschedule(None)
                    await writer.drain()
                    if sending.done():
                        wait_a_little()
            finally:
                await cancel(sending)
