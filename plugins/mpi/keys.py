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


def new_secret(job: ObjectMeta) -> Secret:
    """Each call makes a new key. The Secret is immutable, so only the first key is stored."""
    key = ec.generate_private_key(ec.SECP521R1())
    data = {
        _PRIVATE: key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()),
        _PUBLIC: key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n",
    }
    metadata = ObjectMeta(name=f"{job.name}-{_SUFFIX}", namespace=job.namespace)
    return Secret(metadata=metadata, type="kubernetes.io/ssh-auth", immutable=True, data=data)


def mount_key(job: ObjectMeta, pod: PodSpec, container: Container, path: str) -> None:
    items = [KeyToPath(path=name, key=key, mode=mode) for name, key, mode in _FILES]
    source = SecretVolumeSource(secret_name=f"{job.name}-{_SUFFIX}", items=items)
    mount(pod, container, Volume(name=_SUFFIX, secret=source), path)
    # The files' group is the pod's fsGroup, or else 0. Setting an fsGroup would chown all volumes.
    security = pod.security_context = pod.security_context or PodSecurityContext()
    if security.fs_group is None and 0 not in security.supplemental_groups:
        security.supplemental_groups.append(0)
