"""Makes a worker's pod template, from either form of its spec."""

import json
import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from trimtab.apis import Quantity
from trimtab.apis.core import v1 as core
from trimtab.apis.core.v1 import Container, EnvVar, PodTemplateSpec, Volume, VolumeMount
from trimtab.apis.edge.v1alpha1 import HardExampleMining, KeyValue, Worker
from trimtab.edge.protocol import WORKER_ID, WORKER_PORT
from trimtab.edge.worker.environment import WorkerError
from trimtab.edge.worker.mining import BUILT_IN, built_in_miner
from trimtab.edge.worker.peers import AUTHORITY, CLIENT, SERVER
from trimtab.features.edge import names
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.references import KEYS, References, Source
from trimtab.features.edge.settings import EdgeSettings, no_image_for
from trimtab.features.edge.workers import readiness
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.jobtools.storage import urls
from trimtab.runtimes.containers import pod_field, use_cluster_dns
from trimtab.runtimes.sizes import ONE_OBJECT

_HOST_PREFIX, _DOWNLOADS, _CODE = "/home/data", "/downloads", "/home/work"
FETCH = ["python", "-m", "trimtab.edge.fetch"]
_AGENT = f"http://$(NODE_IP):{WORKER_PORT}"
_TLS = "/var/run/trimtab/tls"
# The roles in which the first release of our library reports. It takes no path in `LC_SERVER`.
_WITH_PLAIN_SERVER = {
    "IncrementalLearningJob": ("train", "eval", "inference"),
    "JointInferenceService": ("edge",),
}
_VARIABLE = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*")


def node_of(worker: Worker) -> str | None:
    """The node that the worker's spec names, if any."""
    pod = worker.template.spec if worker.template else None
    return worker.node_name or (pod.node_name if pod else None) or None


def join_workers_group(pod: core.PodSpec) -> None:
    """The agent lets that group write to a worker's directories on the node."""
    context = pod.security_context = pod.security_context or core.PodSecurityContext()
    context.supplemental_groups = sorted({*context.supplemental_groups, WORKER_ID})


class WorkerPod:
    """`field` is the worker's path in the spec, for errors. Variables set here beat the user's."""

    def __init__(
        self, field: str, worker: Worker, references: References, settings: EdgeSettings
    ) -> None:
        self._field, self._settings, self._namespace = field, settings, references.namespace
        self._template = self._given(worker, references)
        self._template.spec.node_name = node_of(worker)
        self._variables: list[EnvVar] = []
        self._for_sedna: list[EnvVar] = []
        self._awaits_library = False
        self._mounts: list[VolumeMount] = []
        # Whether each host directory is written to.
        self._directories: dict[str, bool] = {}
        self._fetches: dict[tuple[str, ...], list[EnvVar]] = {}

    def pin(self, node: str | None) -> None:
        self._template.spec.node_name = self._template.spec.node_name or node

    def set(self, **variables: object) -> None:
        self._variables += [_literal(name, str(value)) for name, value in variables.items()]

    def lacks(self, variable: str) -> bool:
        """Whether the template leaves `variable` unset."""
        return all(e.name != variable for c in self._template.spec.containers for e in c.env)

    def set_miner(self, mining: HardExampleMining) -> None:
        try:
            # Any other name may be a miner that the script brings. If not, the worker says so.
            if mining.name in BUILT_IN:
                built_in_miner(mining.name, {each.key: each.value for each in mining.parameters})
        except WorkerError as error:
            raise Blocked("InvalidMiner", f"{self._field}.hardExampleMining: {error}") from None
        self.set(HEM_NAME=mining.name, HEM_PARAMETERS=_as_json(mining.parameters))

    def read(self, source: Source, what: str = "model", *options: str) -> str:
        """The path at which the worker finds `source`. `what` is as for `trimtab.edge.fetch`."""
        if source.is_on_host:
            return self._on_host(source.url, writes=False)
        path = _download_path(source.url)
        self._fetches[what, path, *options] = _with_credential("SOURCE", source)
        return path

    def read_samples(self, dataset: Source, index: Source) -> str:
        """The path of the dataset's file, beside which lie the files that its samples name."""
        if dataset.is_on_host:
            return self.read(dataset)
        if index.is_on_host:
            index = Source(self.read(index))
        directory = dataset.at(urls.parent(dataset.url))
        variables = _with_credential("SOURCE", index) + _with_credential("DATA", directory)
        self._fetches["index", _download_path(directory.url)] = variables
        return _download_path(dataset.url)

    def write(self, variable: str, target: Source) -> None:
        """Let the worker replace `target`. For S3 it gets the URL and its credential."""
        if target.is_on_host:
            target = Source(self._on_host(target.url, writes=True))
        self._variables += _with_credential(variable, target)
        if target.secret and target.credential:
            # Sedna's library knows one credential, by these names.
            self._for_sedna = [
                _literal("S3_ENDPOINT_URL", target.credential.endpoint),
                *(_from_secret(key, target.secret, key) for key in KEYS),
            ]

    def write_folder(self, variable: str, folder: Source) -> None:
        """Let a server write in `folder`, and not beside it."""
        if folder.is_on_host:
            self._directories[folder.url], folder = True, Source(_HOST_PREFIX + folder.url)
            join_workers_group(self._template.spec)
        self._variables += _with_credential(variable, folder)

    def mount(self, name: str, host_path: str, path: str, *, writes: bool = False) -> None:
        volume, part = self._settings.volume_for(host_path, self._namespace)
        source = core.HostPathVolumeSource(path=volume, type="DirectoryOrCreate")
        self._template.spec.volumes.append(Volume(name=name, host_path=source))
        mount = VolumeMount(name=name, mount_path=path, sub_path=part, read_only=not writes)
        self._mounts.append(mount)

    def give_certificate(self, tokens: Tokens, *, is_server: bool) -> None:
        if tokens.is_legacy:
            return
        files = [AUTHORITY, SERVER if is_server else CLIENT]
        items = [core.KeyToPath(key=each, path=each) for each in files]
        source = core.SecretVolumeSource(secret_name=tokens.secret_name, items=items)
        self._template.spec.volumes.append(Volume(name="trimtab-tls", secret=source))
        self._mounts.append(VolumeMount(name="trimtab-tls", mount_path=_TLS, read_only=True))
        self.set(TLS_DIRECTORY=_TLS)

    def await_readiness(self, port: int | None = None) -> None:
        """Be ready once `port` is open, or by default once the worker library has its model."""
        spec = self._template.spec
        has_probe = any(each.readiness_probe for each in spec.containers)
        # On the host's network, two workers would both want the library's port.
        if has_probe or (spec.host_network and not port):
            return
        if port:
            readiness.probe_port(spec.containers[0], port)
        else:
            self._awaits_library = True
            spec.containers[0].env.append(_literal("READY_PORT", str(readiness.READY_PORT)))

    def finish(self, worker_type: str, role: str, tokens: Tokens) -> PodTemplateSpec:
        template, spec = self._template, self._template.spec
        template.metadata.labels |= names.labels(tokens.owner, worker_type) | {names.ROLE: role}
        # A pod keeps the token that it started with, so a new token needs new pods.
        template.metadata.annotations["trimtab.dev/token"] = tokens.hash_of(role)[:16]
        use_cluster_dns(spec)
        if self._awaits_library and tokens.is_legacy:
            readiness.probe_port(spec.containers[0], readiness.READY_PORT)
        elif self._awaits_library:
            readiness.probe_library(spec.containers[0])
        self._mount_directories()
        self._add_fetches()
        variables = [*_identity(role, tokens), *self._variables]
        if not tokens.is_legacy:
            variables = _with_token_in_url(variables, tokens.owner.kind, worker_type)
            has_secrets = any(each.secret_ref for c in spec.containers for each in c.env_from)
            if not has_secrets and all(self.lacks(each.name) for each in self._for_sedna):
                variables += self._for_sedna
        added = [(each, len(spec.containers)) for each in (*variables, *self._mounts)]
        subject = f"{self._field}: the variables of its containers"
        for problem in ONE_OBJECT.problems(subject, added):
            raise Blocked("InvalidSpec", problem)
        ours = {each.name for each in variables}
        for container in spec.containers:
            container.env = [each for each in container.env if each.name not in ours] + variables
            container.volume_mounts += self._mounts
        for container in (*spec.init_containers, *spec.containers):
            policy = container.termination_message_policy
            container.termination_message_policy = policy or "FallbackToLogsOnError"
        return template

    def _given(self, worker: Worker, references: References) -> PodTemplateSpec:
        if worker.template:
            named = {worker.node_name, worker.template.spec.node_name} - {None, ""}
            if not worker.template.spec.containers or len(named) > 1:
                problem = "two different nodes are named" if len(named) > 1 else "no container"
                raise Blocked("InvalidSpec", f"{self._field}.template: {problem}")
            return worker.template.model_copy(deep=True)
        script, field = worker.worker_spec, f"{self._field}.workerSpec"
        assert script
        image = self._settings.image_for(script.framework_type, script.framework_version)
        if not image:
            framework = f"{script.framework_type}:{script.framework_version}"
            raise Blocked("ImageNotFound", f"{field}: {no_image_for(framework)}")
        code = references.source(f"{field}.scriptDir", script.script_dir)
        if not code.is_on_host:
            raise Blocked("InvalidSpec", f"{field}.scriptDir: it must be a path on the node")
        values = {each.key: each.value for each in script.parameters}
        variables = {key: value for key, value in values.items() if _VARIABLE.fullmatch(key)}
        variables["PARAMETERS"] = _as_json(script.parameters)
        volume, part = self._settings.volume_for(code.url, self._namespace)
        container = Container(
            name="worker",
            image=image,
            command=["python", "--"],
            args=[_escaped(script.script_boot_file)],
            working_dir=_CODE,
            env=[_literal(name, value) for name, value in variables.items()],
            volume_mounts=[VolumeMount(name="code", mount_path=_CODE, sub_path=part)],
        )
        directory = core.HostPathVolumeSource(path=volume, type="Directory")
        volumes = [Volume(name="code", host_path=directory)]
        return PodTemplateSpec(spec=core.PodSpec(containers=[container], volumes=volumes))

    def _on_host(self, path: str, *, writes: bool) -> str:
        directory = self._settings.mounted_for(path, self._namespace)
        self._directories[directory] = writes or self._directories.get(directory, False)
        return _HOST_PREFIX + path

    def _mount_directories(self) -> None:
        for number, (directory, writes) in enumerate(sorted(self._directories.items())):
            covering = [d for d, w in self._directories.items() if d != directory and w >= writes]
            if not urls.is_within(directory, covering):
                path = (_HOST_PREFIX + directory).rstrip("/")
                self.mount(f"trimtab-host-{number}", directory, path, writes=writes)
        if self._directories:
            self.set(DATA_PATH_PREFIX=_HOST_PREFIX)

    def _add_fetches(self) -> None:
        if not self._fetches:
            return
        spec, downloads = self._template.spec, "trimtab-downloads"
        spec.volumes.append(Volume(name=downloads, empty_dir=core.EmptyDirVolumeSource()))
        requests = {"cpu": Quantity("100m"), "memory": Quantity("128Mi")}
        # Each input has an init container of its own, which gets only that input's credential.
        spec.init_containers[:0] = [
            Container(
                name=f"fetch-{number}",
                image=self._settings.image,
                command=list(FETCH),
                args=[_escaped(each) for each in arguments],
                env=variables,
                resources=core.ResourceRequirements(requests=requests),
                security_context=spec.containers[0].security_context,
                volume_mounts=[*self._mounts, VolumeMount(name=downloads, mount_path=_DOWNLOADS)],
            )
            for number, (arguments, variables) in enumerate(self._fetches.items())
        ]
        self._mounts.append(VolumeMount(name=downloads, mount_path=_DOWNLOADS, read_only=True))


def _identity(role: str, tokens: Tokens) -> list[EnvVar]:
    owner = tokens.owner
    return [
        EnvVar(name="NAMESPACE", value_from=pod_field("metadata.namespace")),
        EnvVar(name="WORKER_NAME", value_from=pod_field("metadata.name")),
        EnvVar(name="NODE_IP", value_from=pod_field("status.hostIP")),
        EnvVar(name="LC_SERVER", value=_AGENT),
        _literal("SERVICE_NAME" if owner.kind.endswith("Service") else "JOB_NAME", owner.name),
        _literal("OWNER_NAME", owner.name),
        _literal("OWNER_KIND", owner.kind.lower()),
        _literal("OWNER_UID", owner.metadata.uid or ""),
        _from_secret("WORKER_TOKEN", tokens.secret_name, role),
    ]


def _with_token_in_url(variables: list[EnvVar], kind: str, worker_type: str) -> list[EnvVar]:
    """Sedna's library reports to `$LC_SERVER/sedna/workers/$WORKER_NAME/info`, with no header.

    The kubelet fills in the token, so no spec holds it. `LC_SERVER` is the better place, because a
    federated trainer tells its name to its peers.
    """
    if worker_type == "aggregation":
        # Sedna's aggregator never reports.
        changed = {}
    elif worker_type in _WITH_PLAIN_SERVER.get(kind, ()):
        changed = {"WORKER_NAME": "$(WORKER_POD).token$(WORKER_TOKEN)"}
    else:
        changed = {"LC_SERVER": f"{_AGENT}/token$(WORKER_TOKEN)"}
    # A variable can refer only to those before it.
    return [
        *(each for each in variables if each.name not in changed),
        EnvVar(name="WORKER_POD", value_from=pod_field("metadata.name")),
        *(EnvVar(name=name, value=value) for name, value in changed.items()),
    ]


def _with_credential(variable: str, source: Source) -> list[EnvVar]:
    variables = [_literal(variable, source.url)]
    if source.secret and source.credential:
        variables.append(_literal(f"{variable}_ENDPOINT", source.credential.endpoint))
        variables += [_from_secret(f"{variable}_{key}", source.secret, key) for key in KEYS]
    return variables


def _from_secret(variable: str, secret: str, key: str) -> EnvVar:
    selector = core.SecretKeySelector(name=secret, key=key)
    return EnvVar(name=variable, value_from=core.EnvVarSource(secret_key_ref=selector))


def _download_path(url: str) -> str:
    if not urls.is_web(url):
        return f"{_DOWNLOADS}/{url.removeprefix('s3://')}"
    parts = urlsplit(urls.shown(url))
    return f"{_DOWNLOADS}/{parts.netloc}{parts.path}".rstrip("/")


def _as_json(pairs: Sequence[KeyValue]) -> str:
    return json.dumps([{"key": each.key, "value": each.value} for each in pairs])


def _literal(name: str, value: str) -> EnvVar:
    return EnvVar(name=name, value=_escaped(value))


def _escaped(text: str) -> str:
    """Keep the kubelet from replacing `$(NAME)` with a variable, which may hold a secret."""
    return text.replace("$", "$$")
