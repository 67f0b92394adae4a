import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    GADGETS,
    JOBS,
    SECRETS,
    config_map,
    container,
    deployment,
    gadget,
    job,
    make,
    owner,
)

A, MAP = f"{GADGETS}/a", f"{CONFIG_MAPS}/a"


def managers(answer):
    return sorted(each["manager"] for each in answer["metadata"].get("managedFields", ()))


async def test_apply_creates_and_then_changes_nothing(api):
    first = await api.apply(MAP, config_map(data={"k": "v"}))
    second = await api.apply(MAP, config_map(data={"k": "v"}))
    assert (first.code, second.code) == (201, 200)
    assert second.body == first.body


async def test_an_omitted_field_is_removed(api):
    await api.apply(MAP, config_map(data={"a": "1", "b": "2"}, labels={"a": "b"}))
    applied = await api.apply(MAP, config_map(data={"a": "1"}))
    assert applied["data"] == {"a": "1"}
    assert "labels" not in applied["metadata"]


async def test_a_shared_field_stays_until_all_omit_it(api):
    for manager in ("one", "two"):
        await api.apply(MAP, config_map(data={"k": "v"}), manager)
    assert (await api.apply(MAP, config_map(), "one"))["data"] == {"k": "v"}
    assert "data" not in (await api.apply(MAP, config_map(), "two")).body


async def test_the_field_of_another_conflicts_unless_forced(api):
    await api.apply(MAP, config_map(data={"k": "v"}))
    assert (await api.apply(MAP, config_map(data={"k": "w"}), "two")).fields == [".data.k"]
    assert managers(await api.apply(MAP, config_map(data={"k": "w"}), "two", force="true")) == [
        "two"
    ]


async def test_an_update_takes_a_field_over(api):
    await api.apply(A, gadget(size=1))
    assert managers(await api.patch(A, {"spec": {"size": 2}})) == ["test"]
    assert (await api.apply(A, gadget(size=1))).error == "Conflict"


async def test_one_name_is_two_managers_for_create_and_apply(api):
    await api.create(GADGETS, gadget(size=1), fieldManager="one")
    assert (await api.apply(A, gadget(size=2), "one")).error == "Conflict"


async def test_a_default_has_no_owner(api):
    await api.apply(A, gadget(size=1))
    assert (await api.apply(A, gadget(mode="slow"), "two"))["spec"] == {"size": 1, "mode": "slow"}


@pytest.mark.parametrize(
    ("field", "one", "two", "merged"),
    [
        ("tags", ["a"], ["b"], ["a", "b"]),
        ("ports", [{"name": "a"}], [{"name": "b"}], [{"name": "a"}, {"name": "b"}]),
        ("settings", {"a": "1"}, {"b": "2"}, {"a": "1", "b": "2"}),
        ("free", {"x": {"a": 1}}, {"x": {"b": 2}}, {"x": {"a": 1, "b": 2}}),
    ],
)
async def test_two_managers_share_a_collection(api, field, one, two, merged):
    await api.apply(A, gadget(**{field: one}))
    assert (await api.apply(A, gadget(**{field: two}), "two"))["spec"][field] == merged
    assert (await api.apply(A, gadget(size=1)))["spec"][field] == two


@pytest.mark.parametrize(
    ("field", "one", "two"), [("steps", ["a"], ["b"]), ("whole", {"a": "1"}, {"b": "2"})]
)
async def test_an_atomic_collection_has_one_owner(api, field, one, two):
    await api.apply(A, gadget(**{field: one}))
    assert (await api.apply(A, gadget(**{field: two}), "two")).fields == [f".spec.{field}"]


async def test_a_conflict_names_the_item(api):
    await api.apply(A, gadget(ports=[{"name": "a", "port": 1}]))
    refused = await api.apply(A, gadget(ports=[{"name": "a", "port": 2}]), "two")
    assert refused.fields == ['.spec.ports[name="a"].port']


async def test_a_sidecar_of_another_manager_survives(api):
    path = f"{DEPLOYMENTS}/a"
    await api.apply(path, deployment(container(ports=[{"containerPort": 80}])))
    await api.apply(path, deployment(container("sidecar")), "two")
    stored = (await api.apply(path, deployment(container(args=["x"]))))["spec"]["template"]["spec"]
    assert [each["name"] for each in stored["containers"]] == ["main", "sidecar"]


async def test_a_respelled_or_vanished_value_is_still_owned(api):
    sent = deployment(container(args=[], tty=False, resources={"limits": {"cpu": "0.5"}}))
    [entry] = (await api.apply(f"{DEPLOYMENTS}/a", sent))["metadata"]["managedFields"]
    assert "f:tty" in str(entry)


async def test_a_job_can_be_applied_again(api):
    await api.apply(f"{JOBS}/a", job(suspend=True))
    assert (await api.apply(f"{JOBS}/a", job(suspend=False)))["metadata"]["generation"] == 2


async def test_a_key_dropped_from_string_data_stays(api):
    await api.apply(f"{SECRETS}/a", make("v1", "Secret", stringData={"a": "1", "b": "2"}))
    applied = await api.apply(f"{SECRETS}/a", make("v1", "Secret", stringData={"a": "1"}))
    assert applied["data"].keys() == {"a", "b"}


async def test_status_is_applied_only_through_its_subresource(api):
    sent = gadget(size=1) | {"status": {"phase": "up"}}
    assert (await api.apply(f"{A}/status", sent)).error == "NotFound"
    assert "status" not in (await api.apply(A, sent)).body
    assert (await api.apply(f"{A}/status", sent))["status"] == {"phase": "up"}


async def test_the_first_version_means_only_if_absent(api):
    assert (await api.apply(MAP, config_map(resourceVersion="1"))).code == 201
    assert (await api.apply(MAP, config_map(resourceVersion="1"))).error == "Conflict"


async def test_a_uid_means_only_this_object(api):
    assert (await api.apply(MAP, config_map(uid="other"))).error == "Conflict"
    await api.apply(MAP, config_map())
    assert (await api.apply(MAP, config_map(uid="other"))).error == "Invalid"


async def test_owners_are_merged_by_uid(api):
    await api.apply(MAP, config_map(ownerReferences=[owner("x")]))
    applied = await api.apply(MAP, config_map(ownerReferences=[owner("y")]), "two")
    assert len(applied["metadata"]["ownerReferences"]) == 2


async def test_ownership_can_be_cleared(api):
    await api.apply(MAP, config_map(data={"k": "v"}))
    assert managers(await api.patch(MAP, {"metadata": {"managedFields": [{}]}})) == []
    assert "before-first-apply" in managers(await api.apply(MAP, config_map(labels={"a": "b"})))


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (gadget(unknown=1), 500),
        (gadget(size="1"), 500),
        (gadget(tags=["a", "a"]), 500),
        (gadget(ports=[{"port": 1}]), 500),
        (gadget(size=11), 422),
        (gadget("b"), 400),
        (gadget(metadata={"managedFields": [{"manager": "a"}]}), 400),
        (gadget() | {"kind": "Other"}, 400),
    ],
)
async def test_what_cannot_be_applied(api, sent, code):
    assert (await api.apply(A, sent)).code == code
