"""The SSH key that the pods of one job share."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import (
    Container,
    KeyToPath,
    PodSecurityContext,
    PodSpec,
    Secret,
    SecretVolumeSource,
    Volume,
)
from trimtab.runtimes.containers import mount

_SUFFIX = "mpi-ssh-auth"
_PRIVATE, _PUBLIC = "ssh-privatekey", "ssh-publickey"
_FILES = [
    ("id_rsa", _PRIVATE, 0o640),
    ("id_rsa.pub", _PUBLIC, 0o644),
    ("authorized_keys", _PUBLIC, 0o644),
    # A copy for root, who owns the files: ssh ignores a user's own key if a group can read it.
    ("id_ecdsa", _PRIVATE, 0o600),
]


def new_secret(job: ObjectMeta, suffix: str = _SUFFIX) -> Secret:
    """Each call makes a new key. The Secret is immutable, so only the first key is stored."""
    key = ec.generate_private_key(ec.SECP521R1())
    data = {
        _PRIVATE: key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()),
        _PUBLIC: key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n",
    }
    metadata = ObjectMeta(name=f"{job.name}-{suffix}", namespace=job.namespace)
    return Secret(metadata=metadata, type="kubernetes.io/ssh-auth", immutable=True, data=data)


def mount_key(
    job: ObjectMeta,
    pod: PodSpec,
    container: Container,
    path: str,
    *,
    suffix: str = _SUFFIX,
    volume: str = _SUFFIX,
    is_for_root: bool = False,
) -> None:
    """`suffix` is the one that `new_secret` was given. With `is_for_root`, no other user reads."""
    items = [
        KeyToPath(path=name, key=key, mode=0o600 if is_for_root else mode)
        for name, key, mode in _FILES
    ]
    source = SecretVolumeSource(secret_name=f"{job.name}-{suffix}", items=items)
    mount(pod, container, Volume(name=volume, secret=source), path)
    if is_for_root:
        return
    # The files' group is the pod's fsGroup, or else 0. Setting an fsGroup would chown all volumes.
    security = pod.security_context = pod.security_context or PodSecurityContext()
    if security.fs_group is None and 0 not in security.supplemental_groups:
        security.supplemental_groups.append(0)
