"""Keeps a self-issued server certificate in a Secret that all replicas share.

The Secret holds `tls.crt`, `tls.key`, `ca.key`, and in `ca.crt` that key's certificate followed by
earlier ones that have not expired.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Secret
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import ABSENT, Key
from trimtab.controller.webhooks.pki import KeyPair, issue, new_authority

_LIFETIME = timedelta(days=90)
_AUTHORITY_MARGIN = timedelta(days=365)

log = structlog.get_logger()


async def current_files(
    client: Client, secret: Key, name: str, hosts: list[str], now: datetime
) -> Mapping[str, bytes]:
    """Read the Secret's files, and renew them if any is due. The write is conditional."""
    stored = await client.find(Secret, secret.name, namespace=secret.namespace)
    files = stored.data if stored else {}
    renewed = renew(files, name, hosts, now)
    if renewed == files:
        return files
    data = dict(renewed)
    if stored:
        stored.data = data
        await client.update(stored)
    else:
        # Unlike a create, an apply can be granted for one name. At this version it conflicts
        # with any Secret that another replica made first.
        metadata = ObjectMeta(name=secret.name, namespace=secret.namespace, resource_version=ABSENT)
        await client.apply(Secret(metadata=metadata, type="kubernetes.io/tls", data=data))
    log.info("issued a certificate", secret=str(secret))
    return renewed


def renew(
    files: Mapping[str, bytes], name: str, hosts: list[str], now: datetime
) -> Mapping[str, bytes]:
    """The Secret's files as they should be. While nothing is due, that is `files` itself."""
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
        # The API server does not trust the new authority yet, so the old one signs if it can.
        signer = signer if left > _LIFETIME else keeper
    # Keep the known hosts, or replicas with different URLs would take turns to reissue.
    pair = issue(signer, name, hosts=sorted(known | set(hosts)), lifetime=_LIFETIME)
    new = {"ca.crt": bundle, "ca.key": keeper.key, "tls.crt": pair.certificate, "tls.key": pair.key}
    return {**files, **new}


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
        with suppress(ValueError, TypeError, InvalidSignature):
            leaf.verify_directly_issued_by(authority)
            return True
    return False


def _hosts(leaf: x509.Certificate) -> set[str]:
    names = (e.value for e in leaf.extensions if isinstance(e.value, x509.SubjectAlternativeName))
    return {str(name.value) for group in names for name in group}


def _pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)
