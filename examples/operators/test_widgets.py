from widgets import Widget, WidgetSpec, widgets

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller.testing import FakeCluster


async def test_widget_gets_its_config_map():
    async with FakeCluster(widgets) as cluster:
        await cluster.client.create(Widget(metadata=ObjectMeta(name="a"), spec=WidgetSpec(size=2)))
        await cluster.settle()
        assert (await cluster.client.get(ConfigMap, "a")).data == {"size": "2"}
