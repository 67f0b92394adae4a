from tests.controller.testing.widgets import widget, widgets
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller.testing import FakeCluster


async def test_widget_gets_its_config_map():
    async with FakeCluster(widgets) as cluster:
        await cluster.client.create(widget("a", size=2))
        await cluster.settle()
        assert (await cluster.client.get(ConfigMap, "a")).data == {"size": "2"}
