import json

import pytest

from trimtab.controller.reconcile.ownership import field_ownership

TCP, UDP = ({"port": 53, "protocol": each} for each in ("TCP", "UDP"))
ONE, TWO = ({"all": {"a": each}} for each in (1, 2))


def is_covered(members, wanted, live=None):
    owned = {"f:list": {f"{how}:{json.dumps(key)}": fields for how, key, fields in members}}
    fields = json.dumps(owned | {"f:metadata": {}}).encode()
    return field_ownership.is_covered(
        {"metadata": {}, "list": wanted}, fields, {"list": live or wanted}
    )


def port(key, *names):
    return "k", key, {f"f:{name}": {} for name in (*key, *names)}


@pytest.mark.parametrize(
    ("members", "wanted", "live", "expected"),
    [
        ([port(TCP), port(UDP)], [UDP, TCP], None, True),
        ([port(TCP)], [{"port": 53}], [TCP], True),
        ([port(TCP)], [UDP], [TCP, UDP], False),
        ([port(TCP)], [{"port": 53}, UDP], [TCP, UDP], False),
        ([port(TCP, "name"), port(UDP)], [TCP, UDP | {"name": "a"}], None, False),
        ([port(TCP, "all")], [TCP | ONE], [UDP, TCP | ONE], True),
        ([port(TCP, "all")], [TCP | ONE], [UDP | ONE, TCP | TWO], False),
        ([port(TCP, "all")], [TCP | {"all": [1]}], [TCP | {"all": [1, 2]}], True),
        ([port(TCP, "all")], [TCP | {"all": [1]}], [UDP | {"all": [1]}, TCP], False),
        ([("v", "a", {}), ("v", {"b": 1, "c": 2}, {})], [{"c": 2, "b": 1}, "a"], None, True),
        ([("v", "a", {}), ("v", "b", {})], ["a", "c"], None, False),
    ],
)
def test_each_item_of_a_list_must_be_owned(members, wanted, live, expected):
    assert is_covered(members, wanted, live) is expected


def test_items_are_not_compared_each_with_each():
    looks = []

    class Item(dict):
        def get(self, *arguments):
            looks.append(self)
            return super().get(*arguments)

    wanted = [Item(name=f"E{index}") for index in range(300)]
    assert is_covered([port(each) for each in wanted], wanted)
    assert len(wanted) <= len(looks) < 10 * len(wanted)
