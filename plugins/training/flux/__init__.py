"""Runs the trainer's command under Flux, which an init container copies into each pod."""

import json
import shlex
from collections.abc import Iterator
from importlib.resources import files

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap, Container, PodSpec, Secret, SecurityContext, Volume
from trimtab.apis.trainer.v1alpha1 import FluxPolicy
from trimtab.plugins.resources import gpus
from trimtab.plugins.training import nodes
from trimtab.plugins.training.flux.curve import new_certificate
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.containers import env_value, mount, upsert_env
from trimtab.runtimes.errors import in_runtime
from trimtab.runtimes.info import TRAINER
from trimtab.runtimes.security import effective

_INSTALLER = "flux-installer"
_SCRIPTS, _INSTALLED = "/etc/flux-config", "/mnt/flux"
_CONFIG_MAP, _SECRET = "flux-entrypoint", "flux-curve"
_DEFAULTS = {
    "FLUX_VIEW_IMAGE": "ghcr.io/converged-computing/flux-view-ubuntu:tag-jammy",
    "FLUX_NETWORK_DEVICE": "eth0",
    "FLUX_QUEUE_POLICY": "fcfs",
}


class Flux:
    policies = ("mlPolicy.flux",)
    owns = (ConfigMap, Secret)

    def validate(self, info: Info) -> Iterator[str]:
        trainer = info.pod_set(TRAINER) if info.ml_policy.flux else None
        if trainer and _INSTALLER in [each.name for each in trainer.template.spec.init_containers]:
            problem = f"spec.template: the init container {_INSTALLER} is reserved"
            yield in_runtime(info.job, problem)

    def enforce_ml_policy(self, info: Info) -> None:
        if info.ml_policy.flux is None or not (trainer := nodes.size_trainer(info)):
            return
        given, own = info.trainer, trainer.container
        upsert_env(own, given.env)  # The job's variables may hold Flux's settings.
        arguments = given.args if "args" in given.model_fields_set else own.args
        command = [*(given.command or own.command), *arguments]
        wrapped = ["/bin/bash", f"{_SCRIPTS}/entrypoint.sh", *command]
        # `model_copy` skips validation, since the schema's limits on a command are meant for users.
        info.trainer = given.model_copy(update={"command": wrapped, "args": []})
        _install(info, trainer)

    def build(self, info: Info) -> list[Resource]:
        if info.ml_policy.flux is None or not (trainer := info.pod_set(TRAINER)):
            return []
        data = {name: (files(__name__) / name).read_text() for name in ("init.sh", "entrypoint.sh")}
        data["broker.toml"] = _broker_config(info, trainer)
        data["job.env"] = _job_settings(info, info.ml_policy.flux, trainer)
        certificate = {"curve.cert": new_certificate(info.job.name)}
        return [
            ConfigMap(metadata=info.child_metadata(_CONFIG_MAP), data=data),
            Secret(metadata=info.child_metadata(_SECRET), immutable=True, data=certificate),
        ]


def _setting(trainer: PodSet, name: str) -> str:
    return env_value(trainer.container, name) or _DEFAULTS[name]


def _install(info: Info, trainer: PodSet) -> None:
    pod, scripts = trainer.template.spec, f"{info.job.name}-{_CONFIG_MAP}"
    installer = Container(
        name=_INSTALLER,
        image=_setting(trainer, "FLUX_VIEW_IMAGE"),
        command=["/bin/bash", f"{_SCRIPTS}/init.sh"],
        security_context=_installers_security(pod, trainer.container),
    )
    pod.init_containers.append(installer)
    curve = {"secretName": f"{info.job.name}-{_SECRET}", "defaultMode": 0o400}
    for path, name, source in (
        (_INSTALLED, "flux-install", {"emptyDir": {}}),
        ("/opt/software", "spack-install", {"emptyDir": {}}),
        (_SCRIPTS, scripts, {"configMap": {"name": scripts, "defaultMode": 0o755}}),
        ("/curve", _SECRET, {"secret": curve}),
    ):
        volume = Volume.from_dict({"name": name, **source})
        mount(pod, trainer.container, volume, path, read_only=volume.empty_dir is None)
        if path in (_INSTALLED, _SCRIPTS):
            mount(pod, installer, volume, path, read_only=volume.empty_dir is None)


def _installers_security(pod: PodSpec, main: Container) -> SecurityContext | None:
    """Copy the trainer's context, so that the installer meets the same pod security level."""
    security = main.model_copy(deep=True).security_context
    if security and not effective(pod.security_context, security, "run_as_user"):
        # The view image's own user may be root, and the kubelet would then refuse to start it.
        security.run_as_non_root = None
    return security


def _hosts(info: Info, trainer: PodSet) -> str:
    last = f"-{trainer.count - 1}" if trainer.count > 1 else ""
    return f"{info.jobset.job_name(trainer.name, 0)}-[0{last}]"


def _broker_config(info: Info, trainer: PodSet) -> str:
    """Strings are quoted with `json.dumps`, since a JSON string is a valid TOML string too."""
    bind = f"tcp://{_setting(trainer, 'FLUX_NETWORK_DEVICE')}:%p"
    domain = f"{info.jobset.subdomain}.{info.job.namespace or 'default'}.svc.cluster.local"
    return f"""\
[access]
allow-guest-user = true
allow-root-owner = true

[resource]
path = "{_INSTALLED}/state/R"

[bootstrap]
curve_cert = "{_INSTALLED}/state/curve.cert"
default_port = 8050
default_bind = {json.dumps(bind, ensure_ascii=False)}
default_connect = "tcp://%h.{domain}:%p"
hosts = [{{ host = "{_hosts(info, trainer)}" }}]

[sched-fluxion-qmanager]
queue-policy = {json.dumps(_setting(trainer, "FLUX_QUEUE_POLICY"), ensure_ascii=False)}
"""


def _job_settings(info: Info, policy: FluxPolicy, trainer: PodSet) -> str:
    processes = info.trainer.num_proc_per_node or policy.num_proc_per_node
    size = f"-N {trainer.count} -n {trainer.count * processes}"
    # Flux counts GPUs for each task, and not for each node.
    if devices := gpus(trainer.container.resources) // processes:
        size += f" -g {devices}"
    lead = f"{info.jobset.job_name(trainer.name, 0)}-0"
    settings = {"hosts": _hosts(info, trainer), "lead": lead, "size": size}
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())
