"""A reconciler that computes for 20 ms, and so can use no more than one core."""

import time

from examples.operators.widgets import Widget, WidgetStatus
from trimtab.controller import Controller, Manager


async def reconcile(widget, ctx):
    if widget.status is None:
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass
        widget.status = WidgetStatus(size=widget.spec.size)


Manager(Controller(Widget, reconcile)).main()
