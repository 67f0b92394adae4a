"""Files and directories behind a URL: on a node, in S3, or on a web server.

Only the standard library is needed until a remote URL is used.
"""

from trimtab.jobtools.storage.host import Host
from trimtab.jobtools.storage.place import Place, explain
from trimtab.jobtools.storage.remote import Credential, RemotePlace
from trimtab.jobtools.storage.urls import is_remote

__all__ = ["Credential", "Host", "Place", "RemotePlace", "explain", "is_remote", "place_at"]


def place_at(url: str, credential: Credential | None = None, host: Host | None = None) -> Place:
    """`host` says which paths may be used. By default all may."""
    return RemotePlace(url, credential) if is_remote(url) else (host or Host()).place(url)
