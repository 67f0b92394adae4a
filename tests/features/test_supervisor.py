"""A feature that lacks something stands aside, on a real API server that others share."""

import asyncio
import json
import socket
import uuid
from importlib.metadata import EntryPoint, entry_points

import pytest
import structlog

from tests.cli.support import output_of
from tests.controller.support import (
    SkippingClock,
    Widget,
    eventually,
    fetch,
    free_address,
    has_size,
    install,
    logged,
    metrics_at,
    widget,
    widgets,
)
from tests.features.support import ANYTHING, MANAGER_USER, light_definition
from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import jobset, runtime, train_job
from trimtab.apis import ObjectMeta, Unstructured
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.rbac.v1 import ClusterRole
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import Client, ConfigError, Controller, Forbidden, ServerError, TrimtabError
from trimtab.controller.testing import ControlPlane, FakeCluster
from trimtab.features import Feature
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.report import REPORT, read_lacks, wait_for_lacks
from trimtab.ops.installation import Installation
from trimtab.ops.manager import build_manager
from trimtab.ops.status.survey import Survey

HOME = "trimtab-system"
TRAINING = ["jobset", "kubeflow-jobs", "trainjob"]
WEBHOOKS = free_address()
GAUGE = "trimtab_feature_standing_aside"


def foreign(kind, version):
    """The CRD of another operator, such as mpi-operator's MPIJob at v2beta1."""
    own = kind.resource_type
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {
        "group": own.group,
        "scope": "Namespaced",
        "names": {"kind": own.kind, "plural": own.plural},
        "versions": [served | {"schema": {"openAPIV3Schema": ANYTHING}}],
    }
    return CustomResourceDefinition.from_dict({"metadata": {"name": own.crd_name}, "spec": spec})


@pytest.fixture(scope="module")
def plane():
    """With trimtab's rights and webhooks, others' MPIJob and TFJob, and no PyTorchJob."""

    async def prepare():
        ours = map(light_definition, (JobSet, TrainJob, TrainingRuntime, ClusterTrainingRuntime))
        definitions = [*ours, foreign(MPIJob, "v2beta1"), foreign(TFJob, "v1"), Widget]
        async with Client(plane.kubeconfig) as client:
            await asyncio.gather(*(install(client, each) for each in definitions))
            for each in Installation(
                features=TRAINING, webhook_url=f"https://{WEBHOOKS}"
            ).objects():
                await client.apply(each)

    with ControlPlane() as plane:
        asyncio.run(prepare())
        yield plane


@pytest.fixture
async def client(plane):
    async with Client(plane.kubeconfig, namespace=f"test-{uuid.uuid4().hex[:8]}") as client:
        await client.create(Namespace(metadata=ObjectMeta(name=client.namespace)))
        await client.delete(
            ConfigMap(metadata=ObjectMeta(name=REPORT, namespace=HOME)), missing_ok=True
        )
        yield client


@pytest.fixture
def probes():
    return free_address()


@pytest.fixture
def manager(plane, client, probes, tmp_path):
    """Makes a manager that is at home in trimtab's namespace, by default with its rights."""

    def make(*features, groups=(), webhooks=True, **options):
        config = json.loads(plane.kubeconfig_for(MANAGER_USER, groups=groups).read_text())
        config["contexts"][0]["context"]["namespace"] = HOME
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        if webhooks:
            options |= {"webhook_address": WEBHOOKS, "webhook_url": f"https://{WEBHOOKS}"}
        options |= {"health_address": probes, "metrics_address": probes}
        where = {"kubeconfig": tmp_path / "kubeconfig", "namespaces": [client.namespace]}
        return build_manager(features, **where, **options)

    return make


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as lines:
        yield lines


@pytest.fixture
def provide(monkeypatch):
    """Installs features by name, each given as a `Feature` or as an entry point's value."""
    installed = {each.name: each.value for each in entry_points(group="trimtab.features")}

    def found(group):
        if group != "trimtab.features":
            return entry_points(group=group)
        return [EntryPoint(name, value, group) for name, value in installed.items()]

    def provide(**features):
        for name, feature in features.items():
            monkeypatch.setitem(globals(), f"feature_{name}", feature)
            installed[name] = feature if isinstance(feature, str) else f"{__name__}:feature_{name}"

    monkeypatch.setattr("trimtab.features.registry.installed", found)
    monkeypatch.setattr("trimtab.features.supervisor._RETRY_SECONDS", 0.5)
    return provide


async def reported(client, *expected):
    """The messages, once the report has just those features, kinds and reasons."""
    lacks = await wait_for_lacks(client, HOME, [socket.gethostname()], 30)

    async def has_them():
        lacks[:] = await read_lacks(client)
        found = [(each.feature, *each.kinds, each.reason) for each in lacks]
        return sorted(found) == sorted(expected)

    try:
        await eventually(has_them, timeout=30)
    except TimeoutError:
        pytest.fail(f"the report is {lacks}")
    return {(each.feature, *each.kinds): each.message for each in lacks}


async def admitted(client, obj):
    """Create `obj`, once the server has come to trust the webhooks."""

    async def create():
        try:
            return await client.create(obj)
        except ServerError:
            return None

    return await eventually(create, timeout=30)


async def is_ready(probes):
    return (await fetch(probes, "/readyz"))[0] == 200


MPI = ("kubeflow-jobs", "MPIJob.kubeflow.org")
PYTORCH = ("kubeflow-jobs", "PyTorchJob.kubeflow.org")
TF = ("kubeflow-jobs", "TFJob.kubeflow.org")


@pytest.mark.slow
async def test_others_kinds_are_left_and_a_missing_one_is_served_when_it_comes(
    plane, client, manager, probes, logs
):
    left = [(*MPI, "LeftToOperator"), (*TF, "LeftToOperator")]
    async with manager(*TRAINING):
        await eventually(lambda: is_ready(probes))
        messages = await reported(client, *left, (*PYTORCH, "MissingCRD"))
        assert messages[MPI].endswith("which does not serve kubeflow.org/v1")
        assert len(logged(logs, "a feature stands aside")) == 3
        gauges = {k[1:] for k, v in (await metrics_at(probes)).items() if k[0] == GAUGE and v}
        assert gauges == {("kubeflow-jobs", "LeftToOperator"), ("kubeflow-jobs", "MissingCRD")}

        # A TrainJob could become a PyTorchJob, and must run all the same.
        await client.create(runtime())
        await admitted(client, train_job())
        await client.wait_for(Job, "job-node-0")
        with pytest.raises(Forbidden, match="no ClusterTrainingRuntime"):
            await client.create(train_job("b", runtimeRef={"name": "none"}))
        for version, kind in (("v2beta1", "MPIJob"), ("v1", "TFJob")):
            theirs = {"metadata": {"name": "theirs"}, "spec": {"runPolicy": "not our model's"}}
            await client.create(Unstructured.of(f"kubeflow.org/{version}", kind).from_dict(theirs))

        # Any user may read the reasons.
        async with Client(plane.kubeconfig_for("someone")) as someone:
            assert len(await read_lacks(someone)) == 3
        status = ("status", "-n", client.namespace, "--kubeconfig", plane.kubeconfig)
        shown = await asyncio.to_thread(output_of, *status)
        assert "TrainJob/job" in shown
        assert f"The feature kubeflow-jobs stands aside for {MPI[1]}: {messages[MPI]}\n" in shown

        await install(client, light_definition(PyTorchJob))
        await client.create(kubeflow_job(PyTorchJob, {"Master": role()}, name="late"))
        await client.wait_for(JobSet, "late")
        await reported(client, *left)
        assert (await metrics_at(probes))[GAUGE, "kubeflow-jobs", "MissingCRD"] == 0


async def test_a_feature_without_its_rights_blocks_nothing_and_serves_when_they_come(
    client, manager, probes
):
    rights = await client.get(ClusterRole, "trimtab-trainjob")
    await client.patch(rights, {"rules": []})
    try:
        async with manager("jobset", "trainjob"):
            await eventually(lambda: is_ready(probes))
            lacks = await wait_for_lacks(client, HOME, [socket.gethostname()], 30)
            assert {(each.feature, each.reason) for each in lacks} == {("trainjob", "Forbidden")}
            [lack] = [each for each in lacks if "TrainJob.trainer.kubeflow.org" in each.kinds]
            assert 'cannot list resource "trainjobs"' in lack.message
            # Its validator could not read the runtime, and would refuse every TrainJob.
            await admitted(client, train_job())
            await client.create(runtime())
            await client.create(jobset())
            await client.wait_for(Job, "set-a-0")

            await client.patch(rights, {"rules": rights.rules})
            await client.wait_for(JobSet, "job")
            await reported(client)
            with pytest.raises(Forbidden, match="no TrainingRuntime 'none'"):
                await client.create(
                    train_job("b", runtimeRef={"name": "none", "kind": "TrainingRuntime"})
                )
    finally:
        await client.patch(rights, {"rules": rights.rules})


async def test_a_missing_right_to_write_is_reported_while_it_lasts(client, manager):
    # The other two would let the gateway write its Secret.
    roles = [await client.get(ClusterRole, f"trimtab-{name}") for name in TRAINING]
    for held in roles:
        reading = [e.model_copy(update={"verbs": ["get", "list", "watch"]}) for e in held.rules]
        await client.patch(held, {"rules": reading})

    async def restore():
        for held in roles:
            await client.patch(held, {"rules": held.rules})

    edge = EdgeSettings(agent_address=free_address())
    try:
        async with manager("jobset", "dataset", given={"edge": edge}):
            await client.create(jobset(name="private"))
            messages = await reported(
                client,
                ("jobset", "JobSet.jobset.x-k8s.io", "Forbidden"),
                ("dataset", "Dataset.sedna.io", "MissingCRD"),
                ("dataset", "Dataset.neptune.io", "MissingCRD"),
                ("agents", "Forbidden"),
            )
            assert "private" not in messages["jobset", "JobSet.jobset.x-k8s.io"]
            await restore()
            await client.wait_for(Job, "private-a-0")

            async def has_ended():
                return "jobset" not in [each.feature for each in await read_lacks(client)]

            await eventually(has_ended)
    finally:
        await restore()


def explode(shared):
    raise RuntimeError("no licence file")


async def test_features_that_cannot_start_leave_the_rest_serving(
    client, manager, probes, provide, logs
):
    provide(
        trainjob="a_package_that_is_absent:feature",
        faulty=Feature(factory=explode),
        first=Feature(factory=lambda shared: [widgets]),
        twin=Feature(factory=lambda shared: [widgets]),
        needy=Feature(factory=lambda shared: [], requires=["faulty"]),
        orphan=Feature(factory=lambda shared: [], requires=["task"]),
    )
    names = ["trainjob", "faulty", "first", "twin", "needy", "orphan"]
    # The server must be made to trust webhooks of which the manager now has none.
    for kind in ("Mutating", "Validating"):
        model = Unstructured.of("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration")
        stored = (await client.get(model, "trimtab")).to_dict()
        for hook in stored["webhooks"]:
            hook["clientConfig"].pop("caBundle", None)
        await client.update(model.from_dict(stored))
    async with manager(*names, groups=["system:masters"]):
        await eventually(lambda: is_ready(probes))
        messages = await reported(
            client,
            ("trainjob", "MissingPackage"),
            ("faulty", "Failed"),
            ("twin", "Failed"),
            ("needy", "MissingFeature"),
            ("orphan", "MissingFeature"),
        )
        await client.create(widget())
        await client.wait_for(Widget, "a", has_size(1))
        await admitted(client, train_job())
        assert logged(logs, "sent a warning")[0]["warning"].startswith("admitted unchecked")
        views = Survey(client, client.namespace, None).follow()
        await anext(views)
        await views.aclose()
    assert messages["faulty",] == "RuntimeError: no licence file"
    assert "'a_package_that_is_absent'" in messages["trainjob",]
    assert "--features" in messages["orphan",]


async def test_a_service_fails_alone_and_holds_up_only_what_requires_it(
    client, manager, probes, provide
):
    is_mended = False

    async def service(client):
        if not is_mended:
            raise ModuleNotFoundError("No module named 'driver'")
        await asyncio.Event().wait()

    provide(
        base=Feature(factory=lambda shared: [service]),
        top=Feature(factory=lambda shared: [widgets], requires=["base"]),
    )
    async with manager("base", "top", groups=["system:masters"], webhooks=False):
        await reported(client, ("base", "MissingPackage"), ("top", "MissingFeature"))
        await client.create(widget())
        code, text = await fetch(probes, "/readyz")
        assert (code, "No module named 'driver'" in text) == (500, True)
        await reported(client, ("base", "MissingPackage"), ("top", "MissingFeature"))
        assert (await client.get(Widget, "a")).status is None
        is_mended = True
        await client.wait_for(Widget, "a", has_size(1))
        assert await is_ready(probes)


async def test_a_service_that_lacks_a_right_is_reported_with_no_traceback(client, manager, provide):
    async def service(client):
        await client.list(Widget)

    provide(base=Feature(factory=lambda shared: [service]))
    with structlog.testing.capture_logs() as logs:
        async with manager("base", webhooks=False):
            await reported(client, ("base", "Forbidden"))
    [line] = logged(logs, "service failed")
    assert "forbidden" in line["why"] and "exc_info" not in line


async def test_a_feature_waits_for_a_kind_that_it_requires_and_does_not_watch(
    client, manager, provide
):
    class Gizmo(Widget, group="gizmos.trimtab.dev", version="v1"):
        pass

    provide(needy=Feature(factory=lambda shared: [widgets], requires=[Gizmo]))
    async with manager("needy", groups=["system:masters"], webhooks=False):
        await client.create(widget())
        messages = await reported(client, ("needy", "MissingCRD"))
        assert "no kind Gizmo in gizmos.trimtab.dev/v1" in messages["needy",]
        assert (await client.get(Widget, "a")).status is None
        await install(client, Gizmo)
        await client.wait_for(Widget, "a", has_size(1))
        await client.delete(
            await client.get(CustomResourceDefinition, Gizmo.resource_type.crd_name)
        )
        await reported(client, ("needy", "MissingCRD"))


async def test_a_kind_that_goes_restarts_nothing(client, manager, probes, provide, monkeypatch):
    class Gadget(Widget, group="gadgets.trimtab.dev", version="v1"):
        pass

    async def ignore(obj, ctx):
        pass

    await install(client, Gadget)
    provide(both=Feature(factory=lambda shared: [widgets, Controller(Gadget, ignore)]))
    monkeypatch.setattr("trimtab.controller.client.backend.Clock", lambda: clock)
    clock = SkippingClock()
    async with manager("both", groups=["system:masters"], webhooks=False):
        await reported(client)
        await client.delete(
            await client.get(CustomResourceDefinition, Gadget.resource_type.crd_name)
        )
        await reported(client, ("both", "Gadget.gadgets.trimtab.dev", "MissingCRD"))
        clock.skip(120)
        assert await is_ready(probes)


def test_a_wrong_flag_still_stops_the_manager():
    with pytest.raises(ConfigError, match="trial-kinds"):
        build_manager(["trial"], {"trial_kinds": ["job"]})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"version": 2, "lacks": []}', "no report of version 1"),
        ("[", "no report of version 1"),
        ('{"version": 1, "lacks": [{"feature": 1}]}', "malformed"),
    ],
)
async def test_a_report_that_is_not_understood_is_not_taken_for_good_news(text, problem):
    async with FakeCluster() as cluster:
        assert await read_lacks(cluster.client) == []
        report = ConfigMap(metadata=ObjectMeta(name=REPORT), data={"report.json": text})
        await cluster.client.create(report)
        with pytest.raises(TrimtabError, match=problem):
            await read_lacks(cluster.client)
