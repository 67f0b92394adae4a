"""As much of a SPDY/3.1 server as `kubectl port-forward` needs, with no I/O.

kubectl carries SPDY inside its WebSocket, and uses none of the protocol's flow control.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

_CONTROL_V3 = 0x8003
_OPEN, _REPLY, _RESET, _PING = 1, 2, 3, 6
_LAST = 1

# Headers are compressed with a dictionary that section 2.6.10.1 of the specification fixes: these
# names, each after its length, and then the text.
_NAMES = (
    "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,"
    "accept-ranges,age,allow,authorization,cache-control,connection,content-base,content-encoding,"
    "content-language,content-length,content-location,content-md5,content-range,content-type,date,"
    "etag,expect,expires,from,host,if-match,if-modified-since,if-none-match,if-range,"
    "if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,"
    "proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    "user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,"
    "public,set-cookie,keep-alive,origin"
)
_TEXT = (
    "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    "203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request"
    "401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented"
    "503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 "
    "Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
    "application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
    "gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)
_DICTIONARY = b"".join(len(name).to_bytes(4) + name.encode() for name in _NAMES.split(","))
_DICTIONARY += _TEXT.encode()


class Opened(NamedTuple):
    stream: int
    headers: dict[str, str]


class Data(NamedTuple):
    stream: int
    data: bytes
    is_last: bool


class Reset(NamedTuple):
    stream: int


class Answer(NamedTuple):
    """A frame that must be sent to the client."""

    frame: bytes


class Session:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._inflate = zlib.decompressobj(zdict=_DICTIONARY)
        self._deflate = zlib.compressobj(zdict=_DICTIONARY)

    def receive(self, data: bytes) -> Iterator[Opened | Data | Reset | Answer]:
        """Take the next bytes from the client. Every stream that it opens is accepted."""
        self._unread += data
        while len(self._unread) >= (end := 8 + int.from_bytes(self._unread[5:8])):
            frame = bytes(self._unread[:end])
            del self._unread[:end]
            (version, kind), body = struct.unpack_from("!HH", frame), frame[8:]
            if version != _CONTROL_V3:
                yield Data(int.from_bytes(frame[:4]), body, bool(frame[4] & _LAST))
            elif kind == _OPEN:
                no_headers = self._deflate.compress(bytes(4))
                reply = body[:4] + no_headers + self._deflate.flush(zlib.Z_SYNC_FLUSH)
                yield Answer(struct.pack("!HHI", _CONTROL_V3, _REPLY, len(reply)) + reply)
                headers = _headers(self._inflate.decompress(body[10:]))
                yield Opened(int.from_bytes(body[:4]), headers)
            elif kind == _RESET:
                yield Reset(int.from_bytes(body[:4]))
            elif kind == _PING:
                yield Answer(frame)


def data_frame(stream: int, data: bytes, *, is_last: bool = False) -> bytes:
    return struct.pack("!IB", stream, _LAST if is_last else 0) + len(data).to_bytes(3) + data


def _headers(block: bytes) -> dict[str, str]:
    """After their count come names and values in turn, each after its length."""
    words, start = [], 4
    while start < len(block):
        end = start + 4 + int.from_bytes(block[start : start + 4])
        words.append(block[start + 4 : end].decode())
        start = end
    return dict(zip(words[::2], words[1::2], strict=True))
