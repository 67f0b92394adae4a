import pytest

from trimtab.apis import LabelSelector, ObjectMeta, Selector
from trimtab.apis.core.v1 import ConfigMap, Namespace
from trimtab.controller import Client

LABELS = [{}, {"a": ""}, {"a": "1"}, {"a": "3", "x.io/b": "web"}, {"a": "z"}, {"x.io/b": "db"}]
TEXTS = [
    *("", "a", "!a", "a=1", "a==1", "a!=1", "a=", "a>1", "a<3"),
    *("a in (1, 3)", "a notin (1,z)", " a , x.io/b = web ", "!a,x.io/b", "a=1,a=3"),
]


async def test_it_selects_what_the_server_selects(control_plane):
    async with Client(control_plane.kubeconfig, namespace="selectors") as client:
        await client.create(Namespace(metadata=ObjectMeta(name="selectors")))
        for index, labels in enumerate(LABELS):
            await client.create(ConfigMap(metadata=ObjectMeta(name=f"c{index}", labels=labels)))
        for text in TEXTS:
            ours = [
                f"configmap/c{i}" for i, each in enumerate(LABELS) if Selector(text).matches(each)
            ]
            theirs = control_plane.kubectl("get", "cm", "-n", "selectors", "-o", "name", "-l", text)
            assert theirs.split() == ours, text
            listed = await client.list(ConfigMap, labels=text)
            assert [f"configmap/{each.name}" for each in listed] == ours, text


def test_its_three_spellings_are_equal():
    model = LabelSelector.from_dict(
        {
            "matchLabels": {"a": "1"},
            "matchExpressions": [{"key": "b", "operator": "In", "values": ["2"]}],
        }
    )
    assert Selector("b in (2),a==1") == Selector({"a": "1", "b": "2"}) == Selector(model)


@pytest.mark.parametrize("source", ["a=1,", "a b", "a in 1", "a>x", "=1", {"a": "1,b=2"}, {"a": 1}])
def test_what_is_no_selector_is_refused(source):
    with pytest.raises(ValueError, match="label"):
        Selector(source)
