import pytest

from tests.controller.testing.conformance.objects import (
    ESCAPED,
    GADGETS,
    gadget,
)


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ({}, {}),
        ({"mode": None}, {}),
        ({"size": None}, {}),
        ({"maybe": None}, {"maybe": None}),
        ({"size": 0, "steps": [], "settings": {}}, {"size": 0, "steps": [], "settings": {}}),
        ({"limits": {"cpu": 2.0}}, {"limits": {"cpu": 2}}),
        ({"limits": {}}, {"limits": {"cpu": 1}}),
        ({"unknown": 1}, {}),
        ({"ports": [{"name": "a", "unknown": 1}]}, {"ports": [{"name": "a"}]}),
        ({"free": {"any": [{"thing": None}]}}, {"free": {"any": [{"thing": None}]}}),
        ({"amount": "50%"}, {"amount": "50%"}),
        ({"since": "2026-01-01T01:00:00+01:00"}, {"since": "2026-01-01T01:00:00+01:00"}),
    ],
    ids=str,
)
async def test_defaulting_and_pruning(api, sent, stored):
    assert (await api.create(GADGETS, gadget(**sent)))["spec"] == {"mode": "fast"} | stored


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"size": -1}, "size"),
        ({"size": 11}, "size"),
        ({"size": "1"}, "size"),
        ({"size": True}, "size"),
        ({"mode": "other"}, "mode"),
        ({"code": "A"}, "code"),
        ({"code": "abcde"}, "code"),
        ({"since": "yesterday"}, "since"),
        ({"amount": True}, "amount"),
        ({"steps": list("abcd")}, "steps"),
        ({"steps": [1]}, "steps[0]"),
        ({"tags": ["a", "a"]}, "tags[1]"),
        ({"ports": [{"name": "a"}, {"name": "a"}]}, "ports[1]"),
        ({"settings": {"a": 1}}, "settings.a"),
        ({"range": {"low": 1}}, "range.high"),
        ({"range": {"low": 2, "high": 1}}, "range"),
    ],
    ids=str,
)
async def test_validation_names_the_field(api, spec, field):
    assert (await api.create(GADGETS, gadget(**spec))).fields[-1] == f"spec.{field}"


async def test_a_transition_rule_applies_once_the_field_is_set(api):
    await api.create(GADGETS, gadget())
    assert (await api.patch(f"{GADGETS}/a", {"spec": {"fixed": "a"}})).code == 200
    assert (await api.patch(f"{GADGETS}/a", {"spec": {"fixed": "b"}})).fields == ["spec.fixed"]


async def test_an_unknown_field_warns_or_is_refused(api):
    assert (await api.create(GADGETS, gadget(colour=1))).warnings == ["spec.colour"]
    assert (await api.create(GADGETS, gadget("b", colour=1), fieldValidation="Strict")).code == 400


async def test_a_removed_default_comes_back(api):
    await api.create(GADGETS, gadget(mode="slow"))
    assert (await api.patch(f"{GADGETS}/a", {"spec": {"mode": None}}))["spec"] == {"mode": "fast"}


async def test_an_unknown_kind_or_version_is_not_found(api):
    assert (await api.get(GADGETS.replace("gadgets", "others"))).code == 404
    assert (await api.get(GADGETS.replace("/v1/", "/v2/"))).code == 404


@pytest.mark.parametrize("name", ESCAPED)
async def test_a_rule_finds_a_field_by_its_escaped_name(api, name):
    assert (await api.create(GADGETS, gadget(escaped={name: "good"}))).code == 201
    assert (await api.create(GADGETS, gadget("b", escaped={name: "bad"}))).fields == [
        "spec.escaped"
    ]
