"""Three controllers with a bug that no fault-free test shows, each beside its mended twin."""

from tests.controller.testing.widgets import Widget, WidgetStatus
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Result

FINALIZER = "example.com/bucket"
STEP_SECONDS = 10


async def _make_child_by_generated_name(widget, ctx):
    if widget.status is None:
        await ctx.client.create(ConfigMap(metadata=ObjectMeta(generate_name=f"{widget.name}-")))
        widget.status = WidgetStatus(size=widget.spec.size)


async def _make_child_by_fixed_name(widget, ctx):
    if widget.status is None:
        await ctx.apply(ConfigMap(metadata=ObjectMeta(name=widget.name)), create_only=True)
        widget.status = WidgetStatus(size=widget.spec.size)


generated_names = Controller(Widget, _make_child_by_generated_name, owns=[ConfigMap])
fixed_names = Controller(Widget, _make_child_by_fixed_name, owns=[ConfigMap])


def effect_before_finalizer(buckets):
    async def reconcile(key, ctx):
        if (widget := await ctx.client.find(Widget, key.name)) is None:
            return
        if widget.metadata.deletion_timestamp:
            buckets.discard(widget.name)
            widget.metadata.finalizers = []
            await ctx.client.update(widget)
            return
        buckets.add(widget.name)
        if not widget.metadata.finalizers:
            widget.metadata.finalizers = [FINALIZER]
            await ctx.client.update(widget)

    may_update = PolicyRule(api_groups=["example.com"], resources=["widgets"], verbs=["update"])
    return Controller.by_key(Widget, reconcile, rules=[may_update])


def finalizer_before_effect(buckets):
    async def reconcile(widget, ctx):
        buckets.add(widget.name)

    async def finalize(widget, ctx):
        buckets.discard(widget.name)

    return Controller(Widget, reconcile, finalize=finalize, finalizer=FINALIZER)


def progress_in_memory():
    """Grows a Widget's status by one in each `STEP_SECONDS`, until it has its size."""
    began = {}

    async def reconcile(widget, ctx):
        return _grow(widget, ctx.now() - began.setdefault(widget.name, ctx.now()))

    return Controller(Widget, reconcile)


def progress_in_the_cluster():
    async def reconcile(widget, ctx):
        return _grow(widget, ctx.now() - widget.metadata.creation_timestamp)

    return Controller(Widget, reconcile)


def _grow(widget, age):
    steps, rest = divmod(age.total_seconds(), STEP_SECONDS)
    widget.status = WidgetStatus(size=min(int(steps), widget.spec.size))
    return Result(requeue_after=STEP_SECONDS - rest) if steps < widget.spec.size else None
