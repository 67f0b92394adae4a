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
    # For root, who owns the files: ssh passes over a key of one's own that a group can read.
    ("id_ecdsa", _PRIVATE, 0o600),
]


def new_secret(job: ObjectMeta) -> Secret:
    """With a new key each time. Being immutable, it is stored only once."""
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
    # The files are in the pod's fsGroup, or else root's. Setting one would chown all its volumes.
    security = pod.security_context = pod.security_context or PodSecurityContext()
    if security.fs_group is None and 0 not in security.supplemental_groups:
        security.supplemental_groups.append(0)
