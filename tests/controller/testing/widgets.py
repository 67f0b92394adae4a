"""The smallest example operator, and its objects."""

from examples.operators.widgets import Widget, WidgetSpec, WidgetStatus, widgets
from trimtab.apis import ObjectMeta

__all__ = ["Widget", "WidgetSpec", "WidgetStatus", "widget", "widgets"]


def widget(name="a", size=2, **metadata):
    return Widget(metadata=ObjectMeta(name=name, **metadata), spec=WidgetSpec(size=size))
