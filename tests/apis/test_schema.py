import copy
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from pydantic import Field, ValidationError

from trimtab.apis import (
    Condition,
    ObjectMeta,
    PartialObjectMetadata,
    Quantity,
    Resource,
    Schema,
    Unstructured,
)
from trimtab.apis.batch.v1 import Job, JobCondition
from trimtab.apis.coordination.v1 import LeaseSpec
from trimtab.apis.core.v1 import Container, EmptyDirVolumeSource, Pod, PodSpec, Secret, Volume
from trimtab.apis.schema import describe

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


class GadgetStatus(Schema):
    conditions: list[Condition] = []


class Gadget(Resource, group="example.com", version="v1"):
    status: GadgetStatus | None = None


def test_names_are_camel_case_on_the_wire():
    pod = Pod.from_dict({"spec": {"hostPID": True, "nodeName": "n"}, "status": {"podIP": "1"}})
    assert (pod.spec.host_pid, pod.spec.node_name, pod.status.pod_ip) == (True, "n", "1")
    assert pod.to_dict() == {
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": {"hostPID": True, "nodeName": "n"},
        "status": {"podIP": "1"},
    }


def test_what_was_set_is_sent_even_if_empty():
    spec = PodSpec(
        host_network=False,
        priority=0,
        node_name=None,
        tolerations=[],
        volumes=[Volume(name="v", empty_dir=EmptyDirVolumeSource())],
    )
    assert spec.to_dict() == {
        "hostNetwork": False,
        "priority": 0,
        "tolerations": [],
        "volumes": [{"name": "v", "emptyDir": {}}],
    }


def test_changes_in_place_are_sent():
    pod = Pod()
    pod.metadata.labels["a"] = "b"
    pod.spec.containers.append(Container(name="c"))
    pod.spec.containers[0].resources.limits["cpu"] = Quantity("1")
    assert pod.to_dict()["metadata"] == {"labels": {"a": "b"}}
    assert pod.to_dict()["spec"] == {
        "containers": [{"name": "c", "resources": {"limits": {"cpu": "1"}}}]
    }
    assert Pod().to_dict() == {"apiVersion": "v1", "kind": "Pod"}


def test_a_default_is_sent_only_if_the_server_cannot_know_it():
    class Spec(Schema):
        tags: list[str] = ["a"]
        size: int = 3
        token: str = Field(default_factory=lambda: uuid.uuid4().hex)

    spec = Spec()
    assert spec.to_dict() == {"token": spec.token}
    spec.tags.clear()
    assert spec.to_dict() == {"token": spec.token, "tags": []}


def test_unknown_fields_survive_from_the_wire():
    pod = Pod.from_dict({"spec": {"novelty": {"a": None}, "containers": [{"later": 1}]}})
    pod.spec.node_name = "n"
    assert copy.deepcopy(pod).to_dict()["spec"] == {
        "novelty": {"a": None},
        "containers": [{"later": 1}],
        "nodeName": "n",
    }


def test_unknown_fields_raise_in_code():
    with pytest.raises(ValidationError, match="imag"):
        Container(name="c", imag="x")
    with pytest.raises(ValidationError, match="imag"):
        PodSpec(containers=[{"imag": "x"}])
    with pytest.raises(AttributeError, match="Container has no field 'imag'"):
        Container().imag = "x"
    with pytest.raises(ValidationError, match="image"):
        Container().image = 3


def test_a_constructed_object_equals_one_read_back():
    pod = Pod(metadata=ObjectMeta(name="a"), spec=PodSpec(containers=[Container(name="c")]))
    assert Pod.from_dict(pod.to_dict()) == pod


def test_null_lists_and_missing_required_fields_are_read():
    pod = Pod.from_dict({"metadata": None, "spec": {"containers": None, "novelty": [None]}})
    assert pod.spec.containers == []
    assert pod.to_dict()["spec"] == {"novelty": [None]}


def test_strict_reading_names_each_wrong_field_and_no_value():
    spec = {"containers": [{"name": "c", "imag": "secret"}], "priority": "7", "node_name": "n"}
    with pytest.raises(ValidationError) as caught:
        Pod.from_dict({"spec": spec | {"volumes": None}}, strict=True)
    assert sorted(describe(caught.value).split("; ")) == [
        "spec.containers[0].imag: unknown field",
        "spec.node_name: unknown field",
        "spec.priority: Input should be a valid integer",
    ]
    assert "secret" not in str(caught.value)


def test_another_kind_is_refused():
    with pytest.raises(ValidationError, match="expected v1 Pod, not batch/v1 Job"):
        Pod.from_dict(Job().to_dict())


def test_a_kind_needs_a_version():
    with pytest.raises(TypeError, match="needs a version"):

        class Broken(Resource, group="example.com"):
            pass


@pytest.mark.parametrize(
    ("kind", "plural"), [("Policy", "policies"), ("Gateway", "gateways"), ("Box", "boxes")]
)
def test_plurals(kind, plural):
    assert Unstructured.of("example.com/v1", kind).resource_type.plural == plural


def test_times_are_spelled_as_the_server_does():
    moment = datetime(2030, 1, 1, 13, 0, 0, 500000, timezone(timedelta(hours=1)))
    assert ObjectMeta(creation_timestamp=moment).creation_timestamp == NOON
    assert ObjectMeta(creation_timestamp=moment).to_dict() == {
        "creationTimestamp": "2030-01-01T12:00:00Z"
    }
    assert LeaseSpec(renew_time=NOON).to_dict() == {"renewTime": "2030-01-01T12:00:00.000000Z"}


def test_secret_data_is_bytes_and_never_shown():
    secret = Secret(data={"key": b"\xffhunter2"}, string_data={"other": "hunter2"})
    assert secret.to_dict()["data"] == {"key": "/2h1bnRlcjI="}
    assert Secret.from_dict(secret.to_dict()).data == {"key": b"\xffhunter2"}
    assert "hunter2" not in repr(secret) + str(secret)


def test_an_untyped_object_keeps_everything():
    body = {"apiVersion": "a.io/v2", "kind": "Thing", "metadata": {"name": "t"}, "spec": {"n": 1}}
    thing = Unstructured.from_dict(body)
    assert type(thing) is Unstructured.of("a.io/v2", "Thing")
    assert thing == Unstructured(**body)
    thing["spec"]["n"] = 2
    thing.data = {"x": "y"}
    assert thing.to_dict() == body | {"spec": {"n": 2}, "data": {"x": "y"}}
    with pytest.raises(ValueError, match="needs an apiVersion and a kind"):
        Unstructured.from_dict({"kind": "Thing"})


def test_partial_metadata_keeps_the_real_kind_and_nothing_else():
    reply = {"kind": "PartialObjectMetadata", "metadata": {"name": "s"}, "data": {"a": "Yg=="}}
    assert PartialObjectMetadata.of(Secret).from_dict(reply).to_dict() == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s"},
    }


@pytest.mark.parametrize("kind", [Gadget, Unstructured.of("example.com/v1", "Gadget")])
def test_a_condition_moves_in_time_only_with_its_status(kind):
    gadget = kind(metadata=ObjectMeta(generation=1))
    gadget.set_condition("Ready", False, "Starting", now=NOON)
    gadget.metadata.generation = 2
    gadget.set_condition("Ready", False, "Pulling", "still", now=NOON + timedelta(hours=1))
    assert gadget.to_dict()["status"]["conditions"] == [
        {
            "type": "Ready",
            "status": "False",
            "reason": "Pulling",
            "message": "still",
            "observedGeneration": 2,
            "lastTransitionTime": "2030-01-01T12:00:00Z",
        }
    ]
    assert not gadget.has_condition("Ready")
    gadget.set_condition("Ready", True, "Up", now=NOON + timedelta(hours=2))
    assert gadget.condition("Ready").last_transition_time.hour == 14
    assert gadget.has_condition("Ready")
    gadget.metadata.generation = 3
    assert not gadget.has_condition("Ready")
    gadget.remove_condition("Ready")
    assert gadget.condition("Ready") is None


def test_conditions_of_built_in_kinds_keep_their_own_model():
    job = Job(metadata=ObjectMeta(generation=4))
    job.set_condition("Complete", True, "Done")
    assert type(job.status.conditions[0]) is JobCondition
    assert "observedGeneration" not in job.to_dict()["status"]["conditions"][0]
    assert job.has_condition("Complete")


def test_a_deep_copy_shares_nothing_that_can_change():
    wire = {"containers": [{"name": "a", "args": ["a"], "new": {"b": 1}}], "nodeSelector": {}}
    original = PodSpec.from_dict(wire)
    made = original.model_copy(deep=True)
    assert made.to_dict() == wire
    made.containers[0].args.append("b")
    made.containers[0].model_extra["new"]["b"] = 2
    made.node_selector["a"] = "b"
    made.volumes.append(Volume(name="v"))
    made.hostname = "h"
    assert original.to_dict() == wire
