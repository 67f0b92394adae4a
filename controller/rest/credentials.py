"""Turns a kubeconfig's user into headers and a TLS context, and keeps them fresh."""

import asyncio
import base64
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import structlog

from trimtab.controller.clock import Clock
from trimtab.controller.errors import ConfigError
from trimtab.controller.rest.auth_provider import provider_token
from trimtab.controller.rest.kubeconfig import Target
from trimtab.controller.rest.tls import load_key_pair

_REREAD_SECONDS = 60
_EXPIRY_MARGIN = 10

log = structlog.get_logger()


@dataclass(frozen=True, repr=False)
class Identity:
    headers: list[tuple[str, str]]
    # Connections are pooled by context, so a new certificate gets new connections.
    tls: ssl.SSLContext
    certificates: tuple[bytes, bytes, bytes]
    good_until: float


class Credentials:
    def __init__(self, target: Target, clock: Clock) -> None:
        self._target = target
        self._clock = clock
        self._identity: Identity | None = None
        self._refreshing = asyncio.Lock()

    async def current(self, *, refused: Identity | None = None) -> Identity:
        """The identity to send. Pass an identity that got a 401 as `refused` to replace it."""
        return self._still_good(refused) or await self._refresh(refused)

    def _still_good(self, refused: Identity | None) -> Identity | None:
        held = self._identity
        is_good = held and held is not refused and self._clock.monotonic() < held.good_until
        return held if is_good else None

    async def _refresh(self, refused: Identity | None) -> Identity:
        async with self._refreshing:
            if meanwhile := self._still_good(refused):
                return meanwhile
            old = self._identity
            try:
                self._identity = await self._load()
            except ConfigError as error:
                if old is None or refused:
                    raise
                # A file may be half rotated, and the server may well still accept the old identity.
                log.warning("cannot refresh the credentials", error=str(error))
                self._identity = replace(old, good_until=self._clock.monotonic() + _EXPIRY_MARGIN)
            return self._identity

    async def _load(self) -> Identity:
        user = self._target.user
        authority = _data_or_file(self._target.cluster, "certificate-authority")
        certificate, key = (_data_or_file(user, f"client-{n}") for n in ("certificate", "key"))
        token = _read(user["tokenFile"]).decode() if "tokenFile" in user else user.get("token", "")
        seconds: float = _REREAD_SECONDS
        if "exec" in user and not (token or certificate):
            # Imported on use, as an operator in a pod never needs it.
            from trimtab.controller.rest.exec_plugin import run_plugin

            answer = await run_plugin(user["exec"], self._target.cluster, authority)
            token = answer.token
            certificate = answer.client_certificate_data.encode()
            key = answer.client_key_data.encode()
            seconds = answer.seconds_left(self._clock.now()) - _EXPIRY_MARGIN
        elif "auth-provider" in user:
            token = await provider_token(self._target, self._clock.now())
        certificates, old = (authority, certificate, key), self._identity
        tls = old.tls if old and old.certificates == certificates else self._tls(*certificates)
        headers = [*_authorization(user, token.strip()), *_impersonation(user)]
        return Identity(headers, tls, certificates, self._clock.monotonic() + seconds)

    def _tls(self, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
        # From Python 3.13, `create_default_context` would refuse many clusters' authorities.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self._target.cluster.get("insecure-skip-tls-verify"):
                tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            elif authority:
                tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
            else:
                tls.load_default_certs()
        except (ssl.SSLError, ValueError) as error:
            raise ConfigError(f"the cluster's certificate-authority is unusable: {error}") from None
        if certificate:
            try:
                load_key_pair(tls, certificate, key)
            except ssl.SSLError as error:
                raise ConfigError(f"the client certificate or key is unusable: {error}") from None
        return tls


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise ConfigError(f"cannot read the credential {path}: {error.strerror}") from None


def _data_or_file(entry: Mapping[str, Any], name: str) -> bytes:
    if data := entry.get(f"{name}-data"):
        try:
            return base64.b64decode(data)
        except (TypeError, ValueError):
            raise ConfigError(f"the kubeconfig's {name}-data is not base64") from None
    return _read(entry[name]) if name in entry else b""


def basic_auth(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def _authorization(user: Mapping[str, Any], token: str) -> list[tuple[str, str]]:
    if token:
        return [("Authorization", f"Bearer {token}")]
    if "username" in user:
        return [("Authorization", basic_auth(user["username"], user.get("password", "")))]
    return []


def _impersonation(user: Mapping[str, Any]) -> list[tuple[str, str]]:
    named = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid"}
    headers = [(header, user[name]) for name, header in named.items() if name in user]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for name, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
    return headers
