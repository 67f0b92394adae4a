import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    GADGETS,
    HOLD,
    config_map,
    gadget,
)

METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


@pytest.fixture
async def three(api):
    for name, labels in {"c": {}, "a": {"n": "1"}, "b": {"n": "2", "x": ""}}.items():
        await api.create(CONFIG_MAPS, config_map(name, {"k": "v"}, labels=labels))


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("", "abc"),
        ("n=1", "a"),
        ("n!=1", "bc"),
        ("n in (1,2)", "ab"),
        ("n notin (2)", "ac"),
        ("x", "b"),
        ("!n", "c"),
        ("n,!x", "a"),
        ("x=", "b"),
    ],
)
async def test_label_selectors(api, three, selector, names):
    assert (await api.get(CONFIG_MAPS, labelSelector=selector)).names == list(names)


@pytest.mark.parametrize(("selector", "names"), [("=a", "a"), ("!=a", "bc"), ("==z", "")])
async def test_field_selectors(api, three, selector, names):
    listed = await api.get(CONFIG_MAPS, fieldSelector=f"metadata.name{selector}")
    assert listed.names == list(names)


@pytest.mark.parametrize(
    "query", [{"labelSelector": "a in"}, {"fieldSelector": "data.k=v"}, {"continue": "nonsense"}]
)
async def test_a_bad_query_is_refused(api, query):
    assert (await api.get(CONFIG_MAPS, **query)).error == "BadRequest"


async def test_a_definition_makes_a_field_selectable(api):
    await api.create(GADGETS, gadget("a"))
    await api.create(GADGETS, gadget("b", mode="slow"))
    assert (await api.get(GADGETS, fieldSelector="spec.mode=slow")).names == ["b"]


async def test_a_list_spans_namespaces(api):
    await api.create(CONFIG_MAPS, config_map(labels={"test": api.namespace}))
    assert (await api.get("/api/v1/configmaps", labelSelector=f"test={api.namespace}")).names == [
        "a"
    ]


async def test_pages_show_one_snapshot(api, three):
    first = await api.get(CONFIG_MAPS, limit="2")
    await api.delete(f"{CONFIG_MAPS}/c")
    await api.create(CONFIG_MAPS, config_map("d"))
    second = await api.get(CONFIG_MAPS, limit="2", **{"continue": first["metadata"]["continue"]})
    assert (first.names, second.names) == (["a", "b"], ["c"])
    assert "continue" not in second["metadata"]


async def test_metadata_can_be_read_alone(api, three):
    assert "data" not in (await api.get(f"{CONFIG_MAPS}/a", METADATA.format(""))).body
    assert "data" not in (await api.get(CONFIG_MAPS, METADATA.format("List")))["items"][0]


async def start_of(api, path):
    return (await api.get(path))["metadata"]["resourceVersion"]


def summary(events):
    return [f"{type} {obj['metadata']['name']}" for type, obj in events]


@pytest.mark.parametrize(("path", "new"), [(CONFIG_MAPS, config_map), (GADGETS, gadget)])
async def test_a_watch_tells_each_change_after_its_version(api, path, new):
    await api.create(path, new("before"))
    version = await start_of(api, path)
    await api.create(path, new())
    for _ in range(2):
        await api.patch(f"{path}/a", {"metadata": {"labels": {"a": "b"}}})
    await api.delete(f"{path}/a")
    events = await api.watch(path, 3, resourceVersion=version)
    assert summary(events) == ["ADDED a", "MODIFIED a", "DELETED a"]


async def test_a_watch_sees_an_object_enter_and_leave_its_selector(api):
    await api.create(CONFIG_MAPS, config_map())
    version = await start_of(api, CONFIG_MAPS)
    for value in ("yes", "no"):
        await api.patch(f"{CONFIG_MAPS}/a", {"metadata": {"labels": {"in": value}}})
    events = await api.watch(CONFIG_MAPS, 2, resourceVersion=version, labelSelector="in=yes")
    assert summary(events) == ["ADDED a", "DELETED a"]


async def test_removing_the_last_finalizer_is_one_event(api):
    await api.create(GADGETS, gadget(metadata={"finalizers": [HOLD]}))
    version = await start_of(api, GADGETS)
    await api.delete(f"{GADGETS}/a")
    await api.patch(f"{GADGETS}/a", {"metadata": {"finalizers": []}})
    events = await api.watch(GADGETS, 2, resourceVersion=version)
    assert summary(events) == ["MODIFIED a", "DELETED a"]


async def test_a_watch_can_carry_metadata_alone(api):
    version = await start_of(api, CONFIG_MAPS)
    await api.create(CONFIG_MAPS, config_map(data={"k": "v"}))
    [(_, obj)] = await api.watch(CONFIG_MAPS, 1, METADATA.format(""), resourceVersion=version)
    assert "data" not in obj
