"""The ZeroMQ CURVE certificate with which Flux's brokers know each other."""

import base64
import string

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

# Z85 is base 85 with another alphabet. Python has it only from 3.13 on.
_TO_Z85 = str.maketrans(
    f"{string.digits}{string.ascii_uppercase}{string.ascii_lowercase}!#$%&()*+-;<=>?@^_`{{|}}~",
    f"{string.digits}{string.ascii_lowercase}{string.ascii_uppercase}.-:+=^!/*?&<>()[]{{}}@%$#",
)


def new_certificate(name: str) -> bytes:
    key = X25519PrivateKey.generate()
    return f"""\
metadata
    name = "{name}"
curve
    public-key = "{z85(key.public_key().public_bytes_raw())}"
    secret-key = "{z85(key.private_bytes_raw())}"
""".encode()


def z85(data: bytes) -> str:
    return base64.b85encode(data).decode().translate(_TO_Z85)
