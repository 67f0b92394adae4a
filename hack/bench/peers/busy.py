"""A reconciler that computes for 100 ms, beside which the API server takes little."""

import time

from examples.operators.widgets import Widget, WidgetStatus
from trimtab.controller import Controller, Manager


async def reconcile(widget, ctx):
    if widget.status is None:
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass
        widget.status = WidgetStatus(size=widget.spec.size)


Manager(Controller(Widget, reconcile)).main()
