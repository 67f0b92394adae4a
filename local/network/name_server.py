"""The cluster's DNS server."""

import asyncio
import contextlib
import socket
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from trimtab.local.addresses import DOMAIN, GATEWAY
from trimtab.local.namespaces import NetworkNamespace
from trimtab.local.network.outside import HostResolver
from trimtab.local.network.proxy import Endpoint

_PORT = 53
_TTL = 1
_UDP_BYTES = 512
_TCP_BYTES = 65535


@dataclass(frozen=True)
class Record:
    """`name` has no final dot. `value` is as a zone file spells it."""

    name: str
    type: str
    value: str


class NameServer(asyncio.DatagramProtocol):
    """With `host`, a name that is not the cluster's gets the addresses that the host finds."""

    def __init__(self, host: HostResolver | None = None) -> None:
        self._host = host
        self._replies: set[asyncio.Task[None]] = set()
        self._published: dict[Hashable, Sequence[Record]] = {}
        self._by_name: dict[str, list[Record]] = {}

    def publish(self, owner: Hashable, records: Sequence[Record]) -> None:
        """Replace the records that `owner` published before."""
        for record in self._published.pop(owner, ()):
            self._by_name[record.name].remove(record)
            if not self._by_name[record.name]:
                del self._by_name[record.name]
        for record in records:
            self._by_name.setdefault(record.name, []).append(record)
        if records:
            self._published[owner] = records

    async def start(self, namespace: NetworkNamespace) -> None:
        datagrams = namespace.socket(socket.SOCK_DGRAM)
        datagrams.bind((GATEWAY, _PORT))
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, sock=datagrams)
        listener = Endpoint(namespace, GATEWAY, _PORT).listen()
        self._server = await asyncio.start_server(self._serve_stream, sock=listener)

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        self._replies.add(reply := asyncio.create_task(self._reply(data, addr)))
        reply.add_done_callback(self._replies.discard)

    async def _reply(self, query: bytes, sender: tuple[str, int]) -> None:
        with contextlib.suppress(dns.exception.DNSException):
            self._transport.sendto(await self.answer(query, _UDP_BYTES), sender)

    async def _serve_stream(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        ended = contextlib.suppress(OSError, EOFError, dns.exception.DNSException)
        with contextlib.closing(writer), ended:
            while True:
                size = int.from_bytes(await reader.readexactly(2))
                reply = await self.answer(await reader.readexactly(size), _TCP_BYTES)
                writer.write(len(reply).to_bytes(2) + reply)
                await writer.drain()

    async def answer(self, query: bytes, limit: int) -> bytes:
        reply = dns.message.make_response(dns.message.from_wire(query), recursion_available=True)
        reply.flags |= dns.flags.AA
        for question in reply.question:
            wanted = dns.rdatatype.to_text(question.rdtype)
            records, code = await self._look_up(question.name.to_text(), wanted)
            if records and records[0].type == "CNAME":
                records = [*records, *(await self._look_up(records[0].value, wanted))[0]]
            reply.set_rcode(code)
            reply.answer += [
                dns.rrset.from_text(f"{each.name}.", _TTL, "IN", each.type, each.value)
                for each in records
                if each.type in (wanted, "CNAME")
            ]
        return reply.to_wire(max_size=limit, prefer_truncation=True)

    async def _look_up(self, name: str, wanted: str) -> tuple[list[Record], dns.rcode.Rcode]:
        name = name.lower().removesuffix(".")
        if records := self._records_of(name):
            return records, dns.rcode.NOERROR
        if self._host is None or name.endswith((f".{DOMAIN}", ".arpa")):
            return [], dns.rcode.NXDOMAIN
        try:
            addresses = await self._host.addresses_of(name) if wanted == "A" else []
        except socket.gaierror as error:
            return [], dns.rcode.SERVFAIL if error.errno == socket.EAI_AGAIN else dns.rcode.NXDOMAIN
        return [Record(name, "A", address) for address in addresses], dns.rcode.NOERROR

    def _records_of(self, name: str) -> list[Record]:
        if name.endswith(f".pod.{DOMAIN}"):
            with contextlib.suppress(ValueError):
                return [Record(name, "A", str(IPv4Address(name.split(".")[0].replace("-", "."))))]
        return self._by_name.get(name, [])
