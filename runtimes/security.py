"""The security contexts of the containers that run trimtab's image in a user's pod."""

from trimtab.apis.core.v1 import (
    Capabilities,
    Container,
    PodSecurityContext,
    PodSpec,
    SeccompProfile,
    SecurityContext,
)


def effective(pod: PodSecurityContext | None, own: SecurityContext | None, field: str) -> object:
    """The value of a field that both a container and its pod may set."""
    value = getattr(own, field, None)
    return getattr(pod, field, None) if value is None else value


def restricted(pod: PodSecurityContext | None, own: SecurityContext | None) -> SecurityContext:
    """A copy of `own` that meets the pod security level `restricted`, unless it is to run as root.

    No user is added: the image's user is numeric, and OpenShift accepts only the user it chooses.
    """
    made = own.model_copy(deep=True) if own else SecurityContext()
    if effective(pod, own, "run_as_user") == 0:
        return made
    made.run_as_non_root, made.allow_privilege_escalation, made.privileged = True, False, None
    made.capabilities = Capabilities(drop=["ALL"])
    if effective(pod, own, "seccomp_profile") is None:
        made.seccomp_profile = SeccompProfile(type="RuntimeDefault")
    return made


def allow_root(pod: PodSpec, initializer: Container) -> None:
    """Lift the stock restrictions from `trimtab download` where it is asked to run as root.

    Otherwise the kubelet would not start it, nor could it write to other users' folders.
    """
    own = initializer.security_context
    if initializer.command[:2] != ["trimtab", "download"] or not (own and own.run_as_non_root):
        return
    if effective(pod.security_context, own, "run_as_user") == 0:
        own.run_as_non_root = own.allow_privilege_escalation = None
        if own.capabilities:
            own.capabilities.drop = []
