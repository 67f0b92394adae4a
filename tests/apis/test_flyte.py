"""Our models against the real flyteidl2 package and protobuf's own JSON printer."""

import importlib
import pkgutil

import flyteidl2.plugins
import pytest
from flyteidl2.plugins import (
    clustered_pb2,
    dask_pb2,
    mpi_pb2,
    presto_pb2,
    pytorch_pb2,
    qubole_pb2,
    ray_pb2,
    spark_pb2,
    tensorflow_pb2,
)
from flyteidl2.plugins.kubeflow import mpi_pb2 as mpi_v1
from flyteidl2.plugins.kubeflow import pytorch_pb2 as pytorch_v1
from flyteidl2.plugins.kubeflow import tensorflow_pb2 as tensorflow_v1
from google.protobuf import json_format, struct_pb2
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trimtab.apis.flyte import kubeflow
from trimtab.apis.flyte.clustered import ClusteredTaskSpec
from trimtab.apis.flyte.dask import DaskTask
from trimtab.apis.flyte.queries import HiveTask, PrestoQuery
from trimtab.apis.flyte.ray import RayTask
from trimtab.apis.flyte.spark import SparkTask

MODELS = {
    clustered_pb2.ClusteredTaskSpec: ClusteredTaskSpec,
    pytorch_pb2.DistributedPyTorchTrainingTask: kubeflow.FlatPyTorchTask,
    tensorflow_pb2.DistributedTensorflowTrainingTask: kubeflow.FlatTensorFlowTask,
    mpi_pb2.DistributedMPITrainingTask: kubeflow.FlatMPITask,
    pytorch_v1.DistributedPyTorchTrainingTask: kubeflow.PyTorchTask,
    tensorflow_v1.DistributedTensorflowTrainingTask: kubeflow.TensorFlowTask,
    mpi_v1.DistributedMPITrainingTask: kubeflow.MPITask,
    ray_pb2.RayJob: RayTask,
    dask_pb2.DaskJob: DaskTask,
    spark_pb2.SparkJob: SparkTask,
    presto_pb2.PrestoQuery: PrestoQuery,
    qubole_pb2.QuboleHiveJob: HiveTask,
}
TEXT = st.text(max_size=4)
JSON = (
    st.integers(-9, 9)
    | st.just(0.5)
    | TEXT
    | st.booleans()
    | st.lists(st.integers(0, 9), max_size=2)
)
STRUCT = st.dictionaries(TEXT, JSON, max_size=2)
AMOUNTS = ("flyteidl2.core.Resources.ResourceEntry.value", "flyteidl2.core.SharedMemory.size_limit")
# They have no meaning for a Task, and are kept as they came.
UNREAD = ("data_config", "accelerator_model")


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def values(field):
    inner = field.message_type
    if is_map(field):
        return st.dictionaries(TEXT, TEXT, max_size=2)
    if inner and inner.name in ("Struct", "UInt32Value"):
        one = STRUCT if inner.name == "Struct" else st.integers(0, 2**32 - 1)
    elif inner:
        one = messages(inner)
    elif field.enum_type:
        one = st.sampled_from([each.name for each in field.enum_type.values])
    elif field.full_name in AMOUNTS:
        one = st.sampled_from(["2", "500m", "1.5Gi"])
    else:
        one = {
            field.TYPE_STRING: TEXT,
            field.TYPE_BOOL: st.booleans(),
            field.TYPE_INT32: st.integers(0, 2**31 - 1),
            field.TYPE_UINT32: st.integers(0, 2**32 - 1),
        }[field.type]
    return st.lists(one, max_size=2) if field.is_repeated else one


def messages(descriptor):
    free = {each.name: values(each) for each in descriptor.fields if not each.containing_oneof}
    choices = [
        st.fixed_dictionaries({each.name: values(each)}, optional=free)
        for group in descriptor.oneofs
        for each in group.fields
    ]
    whole = st.fixed_dictionaries(free)
    return st.one_of(whole, st.fixed_dictionaries({}, optional=free), *choices)


def assert_same(ours, theirs, printed):
    assert ours.model_extra == {}
    names = {field.alias: name for name, field in type(ours).model_fields.items()}
    for field in theirs.DESCRIPTOR.fields:
        own, value = getattr(ours, names[field.json_name]), getattr(theirs, field.name)
        given = printed.get(field.name, printed.get(field.json_name))
        if field.name in UNREAD:
            assert own == given
        elif is_map(field) or (field.is_repeated and not field.message_type):
            assert own == (dict(value) if is_map(field) else list(value))
        elif field.is_repeated:
            for items in zip(own, value, given or [], strict=True):
                assert_same(*items)
        elif field.message_type and not theirs.HasField(field.name):
            assert own is None
        elif field.message_type and field.message_type.full_name.startswith("google."):
            assert own == json_format.MessageToDict(value)
        elif field.message_type:
            assert_same(own, value, given)
        elif field.enum_type:
            assert own == field.enum_type.values_by_number[value].name
        else:
            assert (own, type(own)) == (value, type(value))


@pytest.mark.parametrize("proto", MODELS, ids=lambda proto: proto.DESCRIPTOR.full_name)
@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_every_field_reads_as_protobuf_has_it(proto, data):
    message = json_format.ParseDict(data.draw(messages(proto.DESCRIPTOR)), proto())
    for snake_case in (True, False):
        for option in ("", "use_integers_for_enums", "always_print_fields_with_no_presence"):
            options = {"preserving_proto_field_name": snake_case} | (
                {option: True} if option else {}
            )
            printed = json_format.MessageToDict(message, **options)
            # As in a Flyte task's `custom`, where every number becomes a double.
            doubled = json_format.MessageToDict(json_format.ParseDict(printed, struct_pb2.Struct()))
            for each in (printed, doubled):
                assert_same(MODELS[proto].model_validate(each), message, each)


def test_every_message_of_the_plugins_is_covered():
    def reachable(descriptor):
        inner = [each.message_type for each in descriptor.fields if each.message_type]
        below = (reachable(each) for each in inner if not each.full_name.startswith("google."))
        return {descriptor.full_name}.union(*below)

    found = pkgutil.walk_packages(flyteidl2.plugins.__path__, "flyteidl2.plugins.")
    modules = [importlib.import_module(each.name) for each in found if each.name.endswith("_pb2")]
    defined = {e.full_name for m in modules for e in m.DESCRIPTOR.message_types_by_name.values()}
    covered = set().union(*(reachable(proto.DESCRIPTOR) for proto in MODELS))
    # That one only holds an enum.
    assert defined - covered == {"flyteidl2.plugins.SparkApplication"}


@pytest.mark.parametrize("value", ["2", 2.0, "2.0", "2e0"])
def test_an_integer_may_be_quoted_or_a_double(value):
    spec, problems = ClusteredTaskSpec.read(
        {"replicas": value, "nproc_per_node": 1, "runtime": None}
    )
    assert (spec.replicas, problems) == (2, [])


@pytest.mark.parametrize("value", [True, 1.5, "two", "", [2], {}, -1, 2**31, 1e300, "1e99"])
def test_anything_else_is_no_integer(value):
    _, [problem] = ClusteredTaskSpec.read({"replicas": value, "nprocPerNode": 1})
    assert problem.startswith("replicas: ")


def test_wrong_types_and_wrong_values_are_reported_together():
    groups = [{"replicas": "many"}, {"groupName": "a", "k8sPod": {"podSpec": {"nodeSelectr": {}}}}]
    custom = {"rayCluster": {"workerGroupSpec": groups}, "shutdown_after_job_finishes": "yes"}
    assert {each.partition(":")[0] for each in RayTask.read(custom)[1]} == {
        "rayCluster.workerGroupSpec[0].replicas",
        "rayCluster.workerGroupSpec[0].groupName",
        "rayCluster.workerGroupSpec[1].k8sPod.podSpec.nodeSelectr",
        "shutdown_after_job_finishes",
    }
