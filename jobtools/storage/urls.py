"""Names of files: absolute host paths, and s3 or http(s) URLs. Nothing here does I/O."""

import posixpath
from collections.abc import Iterable, Mapping
from urllib.parse import quote, urlsplit

_SCHEMES = ("s3://", "http://", "https://")
# The roots that Sedna's examples use.
DEFAULT_ROOTS = ("/data", "/model", "/models", "/output")
# In an allowed root, this text stands for the namespace of the object that names the path.
NAMESPACE = "{namespace}"


def is_remote(url: str) -> bool:
    return url.startswith(_SCHEMES)


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def checked(url: str) -> str:
    """`url` with no closing slash. Raises `ValueError` for a URL that cannot be used."""
    if is_remote(url):
        if not urlsplit(url).hostname:
            raise ValueError(f"{shown(url)} names no bucket or host")
    elif not url.startswith("/"):
        raise ValueError(f"{shown(url)} is no absolute path, nor an s3 or http(s) URL")
    if ".." in _plain(url).split("/") or "\0" in url:
        raise ValueError(f"{shown(url)} may not contain ..")
    if is_remote(url):
        return url if is_web(url) else url.rstrip("/")
    return posixpath.normpath("/" + url.lstrip("/"))


def is_relative(name: str) -> bool:
    """Whether `name` stays inside the directory that it is joined to."""
    return bool(name) and name[0] != "/" and ".." not in name.split("/") and "\0" not in name


def join(url: str, name: str) -> str:
    if not is_relative(name):
        raise ValueError(f"{name!r} leads out of {shown(url)}")
    return f"{_plain(url).rstrip('/')}/{quote(name) if is_web(url) else name}"


def parent(url: str) -> str:
    return _plain(url).rstrip("/").rpartition("/")[0] or "/"


def name_of(url: str) -> str:
    return _plain(url).rstrip("/").rpartition("/")[2]


def is_within(url: str, directories: Iterable[str]) -> bool:
    """Compares whole names, so `/model-old` is not within `/model`."""
    return any(f"{url}/".startswith(f"{each.rstrip('/')}/") for each in directories)


def roots_for(namespace: str, roots: Iterable[str]) -> list[str]:
    return [each.replace(NAMESPACE, namespace) for each in roots]


def s3_endpoint(annotations: Mapping[str, str]) -> str:
    """The URL that a Secret's annotations name, as Sedna spells them, or an empty text."""
    endpoint = annotations.get("s3-endpoint", "").strip()
    if not endpoint or is_web(endpoint):
        return endpoint
    return f"{'http' if annotations.get('s3-usehttps') == '0' else 'https'}://{endpoint}"


def shown(url: str) -> str:
    """`url` without the password or signature that a web URL may hold."""
    if not is_web(url):
        return url
    scheme, _, rest = _plain(url).partition("://")
    server, slash, path = rest.partition("/")
    return f"{scheme}://{server.rpartition('@')[2]}{slash}{path}"


def _plain(url: str) -> str:
    return url.partition("?")[0] if is_web(url) else url


def checked_roots(roots: Iterable[str]) -> list[str]:
    for root in roots:
        if not root.startswith("/") or ".." in root.split("/"):
            raise ValueError(f"an allowed root is an absolute path with no .., unlike {root!r}")
    return sorted({checked(root) for root in roots})
