"""Files in S3 and on web servers, through fsspec."""

import errno
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, Self, cast
from urllib.parse import urlsplit

from trimtab.jobtools.storage import guard, urls
from trimtab.jobtools.storage.place import Place

_CONNECT_SECONDS, _READ_SECONDS = 10, 60


@dataclass(frozen=True)
class Credential:
    endpoint: str
    access_key_id: str = field(repr=False)
    secret_access_key: str = field(repr=False)
    session_token: str = field(default="", repr=False)
    region: str = ""


@dataclass(frozen=True)
class RemotePlace(Place):
    url: str
    credential: Credential | None = None
    is_guarded: bool = False
    """Whether link-local addresses are refused, as the agent needs since it acts for others."""

    def at(self, url: str) -> Self:
        return replace(self, url=url)

    def open(self) -> BinaryIO:
        with self._files() as files:
            size = files.info(self.url).get("size")
            # The file is unbuffered, so that a small read is a small request.
            file = files.open(self.url, "rb", cache_type="none")
            if not urls.is_web(self.url) or (size and _can_seek(file)):
                return cast("BinaryIO", _Reader(self, file))
            file.close()
            copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
            files.get_file(self.url, copy)
            copy.seek(0)
            return copy

    @contextmanager
    def write(self) -> Iterator[BinaryIO]:
        with tempfile.NamedTemporaryFile() as draft:
            yield cast("BinaryIO", draft)
            draft.flush()
            with self._files(writing=True) as files:
                files.put_file(draft.name, self.url)

    def files(self) -> list[str]:
        return list(self.sizes())

    def sizes(self) -> dict[str, int | None]:
        """The bytes of each of `files`. A web server need not tell them."""
        with self._files() as files:
            info = files.info(self.url)
            if urls.is_web(self.url) or info["type"] == "file":
                return {"": info.get("size")}
            prefix, found = self.url.removeprefix("s3://") + "/", files.find(self.url, detail=True)
            if keys := sorted(key for key in found if key.startswith(prefix) and key[-1] != "/"):
                return {key.removeprefix(prefix): found[key]["size"] for key in keys}
            raise FileNotFoundError

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            for name in self.files():
                with self._files(writing=True) as files:
                    files.rm_file((self / name).url)

    def take(self, source: Place) -> None:
        """S3 replaces one object at once, but a directory only object by object."""
        names = source.files()
        earlier = self.files() if self.exists() else []
        for name in names:
            (self / name).copy_file(source / name)
        for name in set(earlier) - set(names):
            with self._files(writing=True) as files:
                files.rm_file((self / name).url)

    @contextmanager
    def _files(self, *, writing: bool = False) -> Iterator[Any]:
        if writing and urls.is_web(self.url):
            raise OSError(errno.EROFS, "a web URL can only be read", self.url)
        with self.as_os_errors():
            if urls.is_web(self.url):
                yield _web(self.is_guarded)
            else:
                yield _s3(self.credential, self.is_guarded)

    @contextmanager
    def as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise OSError(errno.ENOSYS, f"{error}; install trimtab[edge]", self.url) from None
        except FileNotFoundError as error:
            # fsspec raises FileNotFoundError for every failure of a web server.
            cause = error.__cause__ if urls.is_web(self.url) else None
            if cause and getattr(cause, "status", None) not in (404, 410):
                raise OSError(errno.EIO, _without_url(cause), self.url) from None
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), self.url) from None
        except Exception as error:  # botocore's and aiohttp's errors share no base class
            raise OSError(errno.EIO, _without_url(error), self.url) from None


class _Reader(io.RawIOBase):
    """An open remote file whose errors are `OSError`s."""

    def __init__(self, place: RemotePlace, file: Any) -> None:
        self._place, self._file = place, file

    def read(self, size: int = -1, /) -> bytes:
        with self._place.as_os_errors():
            return bytes(self._file.read(size))

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return int(self._file.seek(offset, whence))

    def close(self) -> None:
        self._file.close()
        super().close()


def _can_seek(file: Any) -> bool:
    try:
        file.seek(1)
        file.read(1)
        file.seek(0)
    except ValueError:
        return False
    return True


def _without_url(error: BaseException) -> str:
    """Describe an error without aiohttp's text, which quotes the URL with its signature."""
    status = getattr(error, "status", None)
    cause: BaseException | None = error
    # botocore and aiohttp say only that they could not connect.
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, guard.OffLimits):
            return str(cause.strerror)
    return f"the server answered {status}" if status else str(error) or type(error).__name__


async def _guarded_session(**options: Any) -> Any:
    """All namespaces share this session, so it keeps no cookies and has no connection limit."""
    import aiohttp

    connector = aiohttp.TCPConnector(socket_factory=guard.new_socket, limit=0)
    no_cookies = aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(connector=connector, cookie_jar=no_cookies, **options)


def _web(is_guarded: bool) -> Any:
    import aiohttp
    import fsspec

    timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=_READ_SECONDS)
    session = {"get_client": _guarded_session} if is_guarded else {}
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout}, **session)


def _s3(credential: Credential | None, is_guarded: bool) -> Any:
    import fsspec

    # Without a credential, access is anonymous. The process's or node's keys are never borrowed.
    identity: dict[str, Any] = {"anon": True}
    if credential and credential.access_key_id:
        identity = {"key": credential.access_key_id, "secret": credential.secret_access_key}
        identity["token"] = credential.session_token or None
    if credential:
        identity["endpoint_url"] = credential.endpoint or None
        identity["client_kwargs"] = {"region_name": credential.region or None}
    limits = {"connect_timeout": _CONNECT_SECONDS, "read_timeout": _READ_SECONDS}
    config: dict[str, Any] = limits | {"retries": {"max_attempts": 1}}
    if is_guarded:
        # Behind a proxy, the socket's address is only the proxy's.
        guard.check(urlsplit(identity.get("endpoint_url") or "").hostname or "")
        config["connector_args"] = {"socket_factory": guard.new_socket}
    return fsspec.filesystem("s3", use_listings_cache=False, config_kwargs=config, **identity)
