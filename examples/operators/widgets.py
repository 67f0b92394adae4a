"""A whole operator: each Widget keeps a ConfigMap that holds its size."""

from pydantic import Field

from trimtab.apis import ObjectMeta, Resource, Schema
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import Context, Controller, Manager


class WidgetSpec(Schema):
    size: int = Field(ge=1)


class WidgetStatus(Schema):
    size: int | None = None


class Widget(Resource, group="example.com", version="v1"):
    spec: WidgetSpec
    status: WidgetStatus | None = None


async def reconcile(widget: Widget, ctx: Context) -> None:
    size = widget.spec.size
    await ctx.apply(ConfigMap(metadata=ObjectMeta(name=widget.name), data={"size": str(size)}))
    widget.status = WidgetStatus(size=size)


widgets = Controller(Widget, reconcile, owns=[ConfigMap])

if __name__ == "__main__":
    Manager(widgets).main()
