import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    SECRETS,
    SERVICES,
    config_map,
    container,
    deployment,
    job,
    make,
    pod,
    service,
    with_metadata,
)

RBAC = "rbac.authorization.k8s.io"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/~/leases"


async def test_a_secret_moves_string_data_into_data(api):
    created = await api.create(SECRETS, make("v1", "Secret", stringData={"k": "v"}))
    assert (created["data"], created["type"]) == ({"k": "dg=="}, "Opaque")
    assert (await api.patch(f"{SECRETS}/a", {"type": "example.com/other"})).fields == ["type"]


async def test_an_immutable_config_map_keeps_its_data(api):
    await api.create(CONFIG_MAPS, config_map(data={"k": "v"}) | {"immutable": True})
    assert (await api.patch(f"{CONFIG_MAPS}/a", {"data": {"k": "w"}})).fields == ["data"]


@pytest.mark.parametrize(
    ("path", "obj"),
    [
        (CONFIG_MAPS, config_map(data={"k": 1})),
        (SECRETS, make("v1", "Secret", data={"k": "not base64"})),
        (PODS, pod(container(resources={"limits": {"cpu": "much"}}))),
    ],
)
async def test_a_value_of_the_wrong_type_is_a_bad_request(api, path, obj):
    assert (await api.create(path, obj)).error == "BadRequest"


@pytest.mark.parametrize(
    ("path", "obj", "field"),
    [
        (CONFIG_MAPS, config_map(data={"a b": "v"}), "data[a b]"),
        (PODS, pod(container(image="")), "spec.containers[0].image"),
        (PODS, pod(container("Main")), "spec.containers[0].name"),
        (PODS, pod(container(), container()), "spec.containers[1].name"),
        (
            PODS,
            pod(container(volumeMounts=[{"name": "v", "mountPath": "/v"}])),
            "spec.containers[0].volumeMounts[0].name",
        ),
        (JOBS, job({"restartPolicy": "Always"}), "spec.template.spec.restartPolicy"),
        (JOBS, job(parallelism=2, completionMode="Indexed"), "spec.completions"),
        (DEPLOYMENTS, deployment(replicas=-1), "spec.replicas"),
        (
            DEPLOYMENTS,
            deployment(selector={"matchLabels": {"app": "b"}}),
            "spec.template.metadata.labels",
        ),
        (SERVICES, service(), "spec.ports"),
        (SERVICES, service(ports=[{"port": 1, "name": "a"}, {"port": 2}]), "spec.ports[1].name"),
        (SERVICES, with_metadata(service(clusterIP="None"), name="1a"), "metadata.name"),
    ],
)
async def test_validation_names_the_field(api, path, obj, field):
    assert (await api.create(path, obj)).fields == [field]


async def test_a_pod_gets_defaults(api):
    sent = container(
        image="example.com/app",
        ports=[{"containerPort": 80}],
        readinessProbe={"httpGet": {"port": 80}},
        env=[{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        resources={"limits": {"cpu": "0.5", "memory": "1024Mi"}},
    )
    volumes = [{"name": "a"}, {"name": "b", "configMap": {"name": "b"}}]
    [stored] = (await api.create(PODS, pod(sent, volumes=volumes)))["spec"]["containers"]
    assert stored["resources"]["requests"] == {"cpu": "500m", "memory": "1Gi"}
    assert stored["imagePullPolicy"] == "Always"


async def test_a_pod_may_change_its_image_but_not_its_command(api):
    await api.create(PODS, pod())
    image, command = container(image="example.com/app:2"), container(command=["x"])
    assert (
        await api.patch(f"{PODS}/a", {"spec": {"containers": [image]}}, "strategic")
    ).code == 200
    refused = await api.patch(f"{PODS}/a", {"spec": {"containers": [command]}}, "strategic")
    assert refused.fields == ["spec"]


async def test_a_pod_on_a_node_has_a_grace_period(api):
    await api.create(PODS, pod(nodeName="node"))
    assert (await api.delete(f"{PODS}/a"))["metadata"]["deletionGracePeriodSeconds"] == 30
    await api.delete(f"{PODS}/a", gracePeriodSeconds=0)
    assert (await api.get(f"{PODS}/a")).error == "NotFound"


async def test_a_pod_with_no_node_goes_at_once(api):
    await api.create(PODS, pod())
    await api.delete(f"{PODS}/a")
    assert (await api.get(f"{PODS}/a")).error == "NotFound"


async def test_empty_values_vanish(api):
    sent = deployment(container(args=[], workingDir="", tty=False), paused=False, replicas=0)
    spec = (await api.create(DEPLOYMENTS, sent))["spec"]
    assert spec["replicas"] == 0
    assert "paused" not in spec


async def test_an_annotation_raises_the_generation_of_a_deployment(api):
    await api.create(DEPLOYMENTS, deployment())
    patched = await api.patch(f"{DEPLOYMENTS}/a", {"metadata": {"annotations": {"a": "b"}}})
    assert patched["metadata"]["generation"] == 2


async def test_a_job_gets_a_selector(api):
    created = await api.create(JOBS, job())
    assert [*created["spec"]["selector"]["matchLabels"].values()] == [created["metadata"]["uid"]]


@pytest.mark.parametrize(("suspend", "error"), [(True, None), (False, "Invalid")])
async def test_only_a_suspended_job_may_be_moved(api, suspend, error):
    await api.create(JOBS, job(suspend=suspend))
    patch = {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}
    assert (await api.patch(f"{JOBS}/a", patch)).error == error


async def test_a_job_takes_a_status(api):
    await api.create(JOBS, job())
    status = {"startTime": "2026-01-01T00:00:00Z", "active": 1, "ready": 0, "failed": 0}
    stored = (await api.patch(f"{JOBS}/a/status", {"status": status}))["status"]
    assert stored.keys() == {"startTime", "active", "ready"}


async def test_a_service_keeps_its_address(api):
    address = (await api.create(SERVICES, service(ports=[{"port": 80}])))["spec"]["clusterIP"]
    updated = await api.update(f"{SERVICES}/a", service(ports=[{"port": 81}]))
    assert updated["spec"]["clusterIP"] == address


async def test_a_headless_service_needs_no_port(api):
    created = await api.create(SERVICES, service(clusterIP="None", selector={"app": "a"}))
    assert created["spec"]["clusterIPs"] == ["None"]


async def test_a_stateful_set_keeps_its_service(api):
    path = "/apis/apps/v1/namespaces/~/statefulsets"
    await api.create(path, deployment(serviceName="a") | {"kind": "StatefulSet"})
    assert (await api.patch(f"{path}/a", {"spec": {"serviceName": "b"}})).fields == ["spec"]


async def test_a_cron_job_gets_defaults(api):
    spec = {"schedule": "* * * * *", "jobTemplate": {"spec": job()["spec"]}}
    path = "/apis/batch/v1/namespaces/~/cronjobs"
    created = await api.create(path, make("batch/v1", "CronJob", spec=spec))
    assert created["spec"]["concurrencyPolicy"] == "Allow"


async def test_a_binding_keeps_its_role(api):
    path, role = f"/apis/{RBAC}/v1/namespaces/~/rolebindings", {"kind": "Role", "name": "a"}
    subjects = [{"kind": "User", "name": "a"}, {"kind": "ServiceAccount", "name": "b"}]
    await api.create(path, make(f"{RBAC}/v1", "RoleBinding", roleRef=role, subjects=subjects))
    assert (await api.patch(f"{path}/a", {"roleRef": {"name": "b"}})).fields == ["roleRef"]


async def test_an_update_creates_a_lease_and_then_needs_a_version(api):
    lease = make("coordination.k8s.io/v1", "Lease", spec={"holderIdentity": ""})
    assert (await api.update(f"{LEASES}/a", lease)).code == 201
    assert (await api.update(f"{LEASES}/a", lease)).error == "Invalid"


async def test_a_namespace_is_labelled_with_its_name(api):
    name = f"{api.namespace}-more"
    created = await api.create("/api/v1/namespaces", make("v1", "Namespace", name))
    assert created["metadata"]["labels"] == {"kubernetes.io/metadata.name": name}


@pytest.mark.parametrize(("mounted", "code"), [("data", 201), ("other", 422)])
async def test_a_stateful_set_mounts_its_claims(api, mounted, code):
    obj = deployment(container(volumeMounts=[{"name": mounted, "mountPath": "/data"}]))
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    obj["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": size}]
    path = DEPLOYMENTS.replace("deployments", "statefulsets")
    assert (await api.create(path, obj | {"kind": "StatefulSet"})).code == code
