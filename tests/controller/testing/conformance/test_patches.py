import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    GADGETS,
    config_map,
    container,
    deployment,
    gadget,
)

A = f"{GADGETS}/a"


@pytest.mark.parametrize(
    ("patch", "settings", "steps"),
    [
        ({"settings": {"b": "2"}}, {"a": "1", "b": "2"}, ["x"]),
        ({"settings": {"a": None}}, {}, ["x"]),
        ({"steps": ["y"]}, {"a": "1"}, ["y"]),
        ({"settings": None, "steps": None}, None, None),
    ],
)
async def test_merge_patch(api, patch, settings, steps):
    await api.create(GADGETS, gadget(settings={"a": "1"}, steps=["x"]))
    spec = (await api.patch(A, {"spec": patch}))["spec"]
    assert (spec.get("settings"), spec.get("steps")) == (settings, steps)


async def test_a_version_makes_a_patch_conditional_and_a_uid_makes_it_invalid(api):
    await api.create(GADGETS, gadget())
    assert (await api.patch(A, {"metadata": {"resourceVersion": "1"}})).error == "Conflict"
    assert (await api.patch(A, {"metadata": {"uid": "other"}})).error == "Invalid"


@pytest.mark.parametrize(
    ("operation", "steps"),
    [
        ({"op": "add", "path": "/spec/steps/-", "value": "z"}, "xyz"),
        ({"op": "add", "path": "/spec/steps/0", "value": "z"}, "zxy"),
        ({"op": "replace", "path": "/spec/steps/1", "value": "z"}, "xz"),
        ({"op": "remove", "path": "/spec/steps/0"}, "y"),
        ({"op": "move", "from": "/spec/steps/0", "path": "/spec/steps/1"}, "yx"),
        ({"op": "copy", "from": "/spec/steps/0", "path": "/spec/steps/-"}, "xyx"),
        ({"op": "test", "path": "/spec/size", "value": None}, "xy"),
        ({"op": "replace", "path": "/spec/size", "value": 1}, "xy"),
    ],
)
async def test_json_patch(api, operation, steps):
    await api.create(GADGETS, gadget(steps=["x", "y"]))
    assert (await api.patch(A, [operation], "json"))["spec"]["steps"] == list(steps)


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/spec/mode", "value": "slow"},
        {"op": "remove", "path": "/spec/size"},
        {"op": "add", "path": "/spec/settings/a", "value": "1"},
    ],
)
async def test_a_json_patch_that_does_not_fit_is_invalid(api, operation):
    await api.create(GADGETS, gadget())
    assert (await api.patch(A, [operation], "json")).error == "Invalid"


async def test_a_json_patch_escapes_slashes(api):
    await api.create(CONFIG_MAPS, config_map(labels={"example.com/a": "1"}))
    remove = {"op": "remove", "path": "/metadata/labels/example.com~1a"}
    assert "labels" not in (await api.patch(f"{CONFIG_MAPS}/a", [remove], "json"))["metadata"]


@pytest.mark.parametrize(
    ("patch", "names"),
    [
        ({"containers": [container("c")]}, "cab"),
        ({"containers": [{"name": "b", "args": ["x"]}]}, "ab"),
        ({"containers": [{"name": "a", "$patch": "delete"}]}, "b"),
        ({"containers": [container("c"), {"$patch": "replace"}]}, "c"),
        ({"$setElementOrder/containers": [{"name": "b"}, {"name": "a"}]}, "ba"),
    ],
)
async def test_strategic_merge_patch(api, patch, names):
    await api.create(DEPLOYMENTS, deployment(container("a"), container("b")))
    body = {"spec": {"template": {"spec": patch}}}
    stored = (await api.patch(f"{DEPLOYMENTS}/a", body, "strategic"))["spec"]["template"]["spec"]
    assert [each["name"] for each in stored["containers"]] == list(names)


async def test_a_strategic_patch_merges_finalizers(api):
    await api.create(CONFIG_MAPS, config_map(finalizers=["a.b/1", "a.b/2"]))
    patch = {"finalizers": ["a.b/3"], "$deleteFromPrimitiveList/finalizers": ["a.b/1"]}
    patched = await api.patch(f"{CONFIG_MAPS}/a", {"metadata": patch}, "strategic")
    assert sorted(patched["metadata"]["finalizers"]) == ["a.b/2", "a.b/3"]


async def test_a_custom_resource_takes_no_strategic_patch(api):
    await api.create(GADGETS, gadget())
    assert (await api.patch(A, {}, "strategic")).error == "UnsupportedMediaType"
