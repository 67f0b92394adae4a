"""Gives a TLS context a key that is held in memory."""

import ssl
import tempfile


def load_key_pair(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """`certificate` and `key` are PEM. Raises `ssl.SSLError`."""
    # `ssl` loads keys only from files. The empty password keeps it from prompting for one.
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate + b"\n" + key)
        file.flush()
        tls.load_cert_chain(file.name, password="")
