import pytest

from tests.training import jobset, replicated
from trimtab.apis.core.v1 import Node, Pod, ServiceAccount
from trimtab.controller import Client
from trimtab.controller.testing import ControlPlane
from trimtab.features.jobset import children

PREFIX = "alpha.jobset.sigs.k8s.io/"
BY_RACK = {f"{PREFIX}exclusive-topology": "rack"}


def jobs_of(annotations, *jobs):
    made = jobset(*jobs)
    made.metadata.annotations.update(annotations)
    return [
        children.job(made, each, index)
        for each in made.spec.replicated_jobs
        for index in range(each.replicas)
    ]


def terms(job):
    affinity = job.spec.template.spec.to_dict()["affinity"]
    return [
        [
            term["topologyKey"]
            for term in affinity[key]["requiredDuringSchedulingIgnoredDuringExecution"]
        ]
        for key in ("podAffinity", "podAntiAffinity")
    ]


def test_a_templates_domain_wins_and_its_own_affinity_stays():
    own = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "host"}]}
    zoned = replicated("b", pod={"affinity": {"podAntiAffinity": own}})
    zoned["template"]["metadata"] = {"annotations": {f"{PREFIX}exclusive-topology": "zone"}}
    plain, zoned = jobs_of(BY_RACK, replicated("a"), zoned)
    assert (terms(plain), terms(zoned)) == ([["rack"], ["rack"]], [["zone"], ["host", "zone"]])
    assert jobs_of({})[0].spec.template.spec.affinity is None


def test_nodes_that_were_labelled_for_a_job_are_selected_and_tolerated():
    [job] = jobs_of(BY_RACK | {f"{PREFIX}node-selector": "true"})
    pod = job.spec.template.spec
    assert pod.node_selector == {f"{PREFIX}namespaced-job": "default_set-a-0"}
    assert ([each.key for each in pod.tolerations], pod.affinity) == (
        [f"{PREFIX}no-schedule"],
        None,
    )


@pytest.mark.slow
async def test_the_scheduler_gives_each_job_a_rack_and_keeps_a_further_job_waiting():
    three = replicated(
        "a", replicas=3, job={"parallelism": 3}, pod={"tolerations": [{"operator": "Exists"}]}
    )
    with ControlPlane(controllers=True) as plane:
        async with Client(plane.kubeconfig) as client:
            for name in ("a-0", "a-1", "b-0", "b-1"):
                body = {"metadata": {"name": name, "labels": {"rack": name[0]}}}
                await client.create(Node.from_dict(body | {"status": {"allocatable": {"pods": 9}}}))
            await client.wait_for(ServiceAccount, "default", lambda live: True)
            racks = {}
            for job in jobs_of(BY_RACK, three):
                for index in range(3):
                    body = job.spec.template.to_dict()
                    body["metadata"]["name"] = f"{job.name}-{index}"
                    pod = await client.create(Pod.from_dict(body))
                    pod = await client.wait_for(
                        Pod, pod.name, lambda live: live.condition("PodScheduled") is not None
                    )
                    racks.setdefault(job.name, set()).add((pod.spec.node_name or "-")[0])
    assert list(racks.values()) in ([{"a"}, {"b"}, {"-"}], [{"b"}, {"a"}, {"-"}])
