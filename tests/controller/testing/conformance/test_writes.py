import pytest

from tests.controller.testing.conformance.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    GADGETS,
    HOLD,
    NOTES,
    config_map,
    deployment,
    gadget,
    note,
    owner,
    with_metadata,
)

BOTH = pytest.mark.parametrize(
    ("path", "new"), [(CONFIG_MAPS, config_map), (GADGETS, gadget)], ids=["built-in", "custom"]
)


@BOTH
async def test_create_gives_an_identity(api, path, new):
    created = await api.create(path, new())
    assert created.code == 201
    assert {"uid", "resourceVersion", "creationTimestamp"} <= created["metadata"].keys()
    assert (await api.get(f"{path}/a")).body == created.body


@BOTH
async def test_a_name_is_taken_once(api, path, new):
    await api.create(path, new())
    assert (await api.create(path, new())).error == "AlreadyExists"


@BOTH
async def test_a_missing_object_is_not_found(api, path, new):
    sent = with_metadata(new(), resourceVersion="5")
    assert (await api.get(f"{path}/a")).error == "NotFound"
    assert (await api.update(f"{path}/a", sent)).error == "NotFound"
    assert (await api.patch(f"{path}/a", {})).error == "NotFound"
    assert (await api.delete(f"{path}/a")).error == "NotFound"


@BOTH
async def test_a_stale_update_conflicts(api, path, new):
    first = await api.create(path, new())
    await api.patch(f"{path}/a", {"metadata": {"labels": {"a": "b"}}})
    assert (await api.update(f"{path}/a", first.body)).error == "Conflict"


@BOTH
async def test_an_update_that_changes_nothing_keeps_the_version(api, path, new):
    first = await api.create(path, new())
    assert (await api.update(f"{path}/a", first.body)).body == first.body


@BOTH
async def test_a_dry_run_stores_nothing(api, path, new):
    assert (await api.create(path, new(), dryRun="All")).code == 201
    assert (await api.get(path)).names == []
    first = await api.create(path, new())
    await api.patch(f"{path}/a", {"metadata": {"labels": {"a": "b"}}}, dryRun="All")
    await api.delete(f"{path}/a", dryRun=["All"])
    assert (await api.get(f"{path}/a")).body == first.body


@BOTH
async def test_a_reused_name_gets_a_new_uid(api, path, new):
    first = await api.create(path, new())
    await api.delete(f"{path}/a")
    assert (await api.create(path, new()))["metadata"]["uid"] != first["metadata"]["uid"]
    assert (await api.update(f"{path}/a", first.body)).error == "Conflict"


@BOTH
async def test_a_finalizer_holds_a_deletion(api, path, new):
    await api.create(path, with_metadata(new(), finalizers=[HOLD]))
    held = await api.delete(f"{path}/a")
    assert "deletionTimestamp" in held["metadata"]
    assert (await api.delete(f"{path}/a")).body == held.body
    assert (await api.create(path, new())).error == "AlreadyExists"
    await api.patch(f"{path}/a", {"metadata": {"finalizers": None}})
    assert (await api.get(f"{path}/a")).error == "NotFound"


@BOTH
async def test_no_finalizer_is_added_during_a_deletion(api, path, new):
    await api.create(path, with_metadata(new(), finalizers=[HOLD]))
    await api.delete(f"{path}/a")
    refused = await api.patch(f"{path}/a", {"metadata": {"finalizers": [HOLD, "example.com/b"]}})
    assert refused.fields == ["metadata.finalizers"]


@BOTH
async def test_a_deletion_cannot_be_undone(api, path, new):
    await api.create(path, with_metadata(new(), finalizers=[HOLD]))
    await api.delete(f"{path}/a")
    patched = await api.patch(f"{path}/a", {"metadata": {"deletionTimestamp": None}})
    assert "deletionTimestamp" in patched["metadata"]


@pytest.mark.parametrize("field", ["uid", "resourceVersion"])
async def test_a_delete_checks_its_precondition(api, field):
    metadata = (await api.create(CONFIG_MAPS, config_map()))["metadata"]
    assert (await api.delete(f"{CONFIG_MAPS}/a", preconditions={field: "1"})).error == "Conflict"
    done = await api.delete(f"{CONFIG_MAPS}/a", preconditions={field: metadata[field]})
    assert done["status"] == "Success"


async def test_a_collection_is_deleted_by_selector(api):
    await api.create(CONFIG_MAPS, config_map("a", labels={"old": "yes"}))
    await api.create(CONFIG_MAPS, config_map("b"))
    await api.send("DELETE", CONFIG_MAPS, query={"labelSelector": "old"})
    assert (await api.get(CONFIG_MAPS)).names == ["b"]


async def test_generated_names_differ(api):
    sent = config_map(None, generateName="a-")
    names = {(await api.create(CONFIG_MAPS, sent))["metadata"]["name"] for _ in range(3)}
    assert [len(name) for name in names] == [7, 7, 7]


async def test_create_ignores_what_the_server_sets(api):
    claimed = {"generation": 7, "deletionTimestamp": "2020-01-01T00:00:00Z"}
    metadata = (await api.create(GADGETS, gadget(metadata=claimed)))["metadata"]
    assert metadata["generation"] == 1
    assert "deletionTimestamp" not in metadata


async def test_create_refuses_a_version(api):
    assert (await api.create(CONFIG_MAPS, config_map(resourceVersion="5"))).code == 500


async def test_only_a_built_in_kind_is_updated_with_no_version(api):
    await api.create(CONFIG_MAPS, config_map())
    await api.create(GADGETS, gadget())
    assert (await api.update(f"{CONFIG_MAPS}/a", config_map(data={"k": "v"}))).code == 200
    assert (await api.update(f"{GADGETS}/a", gadget())).fields == ["metadata.resourceVersion"]


async def test_an_update_replaces_everything(api):
    await api.create(CONFIG_MAPS, config_map(data={"k": "v"}, labels={"a": "b"}))
    updated = await api.update(f"{CONFIG_MAPS}/a", config_map())
    assert "data" not in updated.body
    assert "labels" not in updated["metadata"]


async def test_the_body_must_agree_with_the_path(api):
    await api.create(CONFIG_MAPS, config_map())
    assert (await api.update(f"{CONFIG_MAPS}/a", config_map("b"))).error == "BadRequest"
    assert (await api.create(CONFIG_MAPS, config_map("b", namespace="other"))).error == "BadRequest"


async def test_an_object_needs_its_namespace(api):
    assert (await api.create("/api/v1/namespaces/nowhere/configmaps", config_map())).code == 404


async def test_the_default_namespace_stays(api):
    assert (await api.delete("/api/v1/namespaces/default")).error == "Forbidden"


@pytest.mark.parametrize(
    ("metadata", "field"),
    [
        ({"name": "Upper"}, "metadata.name"),
        ({"name": "a" * 254}, "metadata.name"),
        ({"name": ""}, "metadata.name"),
        ({"labels": {"a": "has space"}}, "metadata.labels"),
        ({"labels": {"a": "v" * 64}}, "metadata.labels"),
        ({"labels": {"a/b/c": "v"}}, "metadata.labels"),
        ({"annotations": {"has space": "v"}}, "metadata.annotations"),
        ({"annotations": {"a": "v" * 270_000}}, "metadata.annotations"),
        ({"finalizers": ["bare"]}, "metadata.finalizers[0]"),
        ({"ownerReferences": [owner("x", uid="")]}, "metadata.ownerReferences.uid"),
        (
            {"ownerReferences": [owner("x", controller=True), owner("y", controller=True)]},
            "metadata.ownerReferences",
        ),
    ],
)
async def test_bad_metadata_is_refused(api, metadata, field):
    assert (await api.create(CONFIG_MAPS, with_metadata(config_map(), **metadata))).fields == [
        field
    ]


async def test_generation_follows_the_spec_and_the_deletion(api):
    async def generation_after(patch, part=""):
        return (await api.patch(f"{GADGETS}/a{part}", patch))["metadata"]["generation"]

    await api.create(GADGETS, gadget())
    assert await generation_after({"metadata": {"finalizers": [HOLD]}}) == 1
    assert await generation_after({"status": {"phase": "up"}}, "/status") == 1
    assert await generation_after({"spec": {"size": 1}}) == 2
    assert (await api.delete(f"{GADGETS}/a"))["metadata"]["generation"] == 3


async def test_a_config_map_has_no_generation(api):
    assert "generation" not in (await api.create(CONFIG_MAPS, config_map()))["metadata"]


async def test_create_ignores_the_status(api):
    assert "status" not in (await api.create(GADGETS, gadget() | {"status": {"phase": "up"}})).body


async def test_pitfall_21_a_plain_update_stores_no_status(api):
    created = await api.create(GADGETS, gadget())
    updated = await api.update(f"{GADGETS}/a", created.body | {"status": {"phase": "up"}})
    assert "status" not in updated.body


async def test_pitfall_21_a_stale_status_write_conflicts(api):
    stale = (await api.create(GADGETS, gadget())).body | {"status": {"phase": "up"}}
    await api.patch(f"{GADGETS}/a", {"spec": {"size": 1}})
    assert (await api.update(f"{GADGETS}/a/status", stale)).error == "Conflict"
    assert (await api.patch(f"{GADGETS}/a/status", stale)).error == "Conflict"


async def test_a_status_write_ignores_all_else(api):
    await api.create(GADGETS, gadget(size=1))
    patch = {"metadata": {"labels": {"a": "b"}}, "spec": {"size": 2}, "status": {"phase": "up"}}
    patched = await api.patch(f"{GADGETS}/a/status", patch)
    assert (patched["spec"]["size"], patched["status"]) == (1, {"phase": "up"})
    assert "labels" not in patched["metadata"]


async def test_a_status_is_validated(api):
    await api.create(GADGETS, gadget())
    assert (await api.patch(f"{GADGETS}/a/status", {"status": {"size": -1}})).error == "Invalid"


async def test_with_no_subresource_status_is_an_ordinary_field(api):
    name = api.namespace
    assert (await api.create(NOTES, note(name, status={"a": 1})))["status"] == {"a": 1}
    assert (await api.patch(f"{NOTES}/~", {"status": {"a": 2}}))["metadata"]["generation"] == 2
    assert (await api.patch(f"{NOTES}/~/status", {"status": {"a": 3}})).error == "NotFound"


async def test_a_cluster_wide_object_drops_its_namespace(api):
    created = await api.create(NOTES, with_metadata(note(api.namespace), namespace="default"))
    assert "namespace" not in created["metadata"]


@pytest.mark.parametrize(
    ("path", "obj", "field"),
    [(GADGETS, gadget(size=1), "size"), (DEPLOYMENTS, deployment(), "replicas")],
)
async def test_scale_changes_the_spec(api, path, obj, field):
    await api.create(path, obj)
    assert (await api.get(f"{path}/a/scale"))["spec"] == {"replicas": 1}
    await api.patch(f"{path}/a/scale", {"spec": {"replicas": 3}})
    assert (await api.get(f"{path}/a"))["spec"][field] == 3
