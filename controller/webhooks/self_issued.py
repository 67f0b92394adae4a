"""Keeps a webhook certificate in a Secret that all replicas share, and makes the server trust it.

The Secret holds `tls.crt`, `tls.key`, `ca.key`, and in `ca.crt` that key's certificate followed by
earlier ones that have not expired.
"""

import base64
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.core.v1 import Secret
from trimtab.controller.context import Context, Result
from trimtab.controller.controller import Controller
from trimtab.controller.entry import Key
from trimtab.controller.permissions import CHANGE, READ, Grant
from trimtab.controller.pki import KeyPair, issue, new_authority
from trimtab.controller.settings import Settings
from trimtab.controller.watches import Watch
from trimtab.controller.webhooks.configuration import CONFIGURATIONS
from trimtab.controller.webhooks.conversion import Converter

_LIFETIME = timedelta(days=90)
_AUTHORITY_MARGIN = timedelta(days=365)
_CHECK_SECONDS = 3600


class SelfIssued:
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._name, self._hosts = settings.name, settings.webhook_hosts(namespace)
        self._secret = Key(namespace, settings.webhook_secret)
        self._trusting: list[tuple[type[Resource], str]] = [
            (kind, settings.name)
            for hook_type, kind in CONFIGURATIONS.items()
            if any(isinstance(hook, hook_type) for hook in settings.webhooks)
        ]
        self._trusting += [
            (CustomResourceDefinition, hook._definition)
            for hook in settings.webhooks
            if isinstance(hook, Converter)
        ]

    def grants(self) -> Iterator[Grant]:
        namespace, name = self._secret
        yield Grant(namespace, "", "secrets", (*READ, *CHANGE, "create"), (name,))
        for kind, name in self._trusting:
            own = kind.resource_type
            yield Grant("", own.group, own.plural, (*READ, *CHANGE), (name,))

    def controller(self, serve: Callable[[KeyPair], None]) -> Controller[Any]:
        """Every replica runs it. Its writes are conditional, so they need no leader."""

        async def reconcile(key: Key, ctx: Context) -> Result:
            files = await self._current_files(ctx)
            serve(KeyPair(files["tls.crt"], files["tls.key"]))
            for kind, name in self._trusting:
                await _trust(ctx, kind, name, base64.b64encode(files["ca.crt"]).decode())
            return Result(requeue_after=_CHECK_SECONDS)

        async def start() -> AsyncIterator[Key]:
            yield self._secret

        namespace, name = self._secret
        return Controller.by_key(
            Watch(Secret, fields={"metadata.name": name}, namespaces=[namespace]),
            reconcile,
            name="webhook-certificate",
            watches=[
                Watch(kind, fields={"metadata.name": name}, keys=lambda _: [self._secret])
                for kind, name in self._trusting
            ],
            sources=[start],
            workers=1,
        )

    async def _current_files(self, ctx: Context) -> Mapping[str, bytes]:
        stored = await ctx.client.find(Secret, self._secret.name)
        files = stored.data if stored else {}
        renewed = renew(files, self._name, self._hosts, ctx.now())
        if renewed == files:
            return files
        data = dict(renewed)
        if stored:
            stored.data = data
            await ctx.client.update(stored)
        else:
            # Unlike a create, an apply can be granted for one name. At this version it conflicts
            # with any Secret that another replica made first.
            metadata = ObjectMeta(name=self._secret.name, resource_version="1")
            await ctx.client.apply(Secret(metadata=metadata, type="kubernetes.io/tls", data=data))
        ctx.log.info("issued a webhook certificate")
        return renewed


def renew(
    files: Mapping[str, bytes], name: str, hosts: list[str], now: datetime
) -> Mapping[str, bytes]:
    """The Secret's files as they should be. It returns equal ones while nothing is due."""
    trusted = [c for c in _certificates(files.get("ca.crt", b"")) if c.not_valid_after_utc > now]
    authority = _with_key(trusted, files.get("ca.key", b""))
    leaf = _with_key(_certificates(files.get("tls.crt", b"")), files.get("tls.key", b""))
    known = _hosts(leaf) if leaf and _is_signed(leaf, trusted) else set()
    left = authority.not_valid_after_utc - now if authority else timedelta()
    is_fresh = leaf is not None and leaf.not_valid_after_utc - now > _LIFETIME / 3
    if is_fresh and known >= set(hosts) and left > _AUTHORITY_MARGIN:
        return files
    signer = keeper = KeyPair(_pem(authority) if authority else b"", files.get("ca.key", b""))
    bundle = b"".join(map(_pem, trusted))
    if left <= _AUTHORITY_MARGIN:
        keeper = new_authority(f"{name[:60]}-ca")
        bundle = keeper.certificate + bundle
        # The old one signs once more if it can, as the API server does not trust the new one yet.
        signer = signer if left > _LIFETIME else keeper
    # With the hosts of other replicas, or those with another URL would take turns to reissue.
    pair = issue(signer, name, hosts=sorted(known | set(hosts)), lifetime=_LIFETIME)
    new = {"ca.crt": bundle, "ca.key": keeper.key, "tls.crt": pair.certificate, "tls.key": pair.key}
    return {**files, **new}


async def _trust(ctx: Context, kind: type[Resource], name: str, bundle: str) -> None:
    if (stored := await ctx.client.find(kind, name)) is None:
        return
    obj = stored.to_dict()
    conversion = obj.get("spec", {}).get("conversion", {}).get("webhook")
    configs = [hook["clientConfig"] for hook in obj.get("webhooks", [conversion]) if hook]
    if any(config.get("caBundle") != bundle for config in configs):
        for config in configs:
            config["caBundle"] = bundle
        await ctx.client.update(kind.from_dict(obj))


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _with_key(certificates: list[x509.Certificate], key: bytes) -> x509.Certificate | None:
    try:
        public = serialization.load_pem_private_key(key, password=None).public_key()
    except (ValueError, TypeError):
        return None
    return next((each for each in certificates if each.public_key() == public), None)


def _is_signed(leaf: x509.Certificate, authorities: list[x509.Certificate]) -> bool:
    for authority in authorities:
        try:
            leaf.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return True
    return False


def _hosts(leaf: x509.Certificate) -> set[str]:
    names = (e.value for e in leaf.extensions if isinstance(e.value, x509.SubjectAlternativeName))
    return {str(name.value) for group in names for name in group}


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)
