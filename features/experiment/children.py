"""An Experiment's Trials as its reconciler sees them, and the writes to them."""

from dataclasses import dataclass
from typing import Any, Self

from trimtab.apis import ObjectMeta
from trimtab.apis.katib.v1beta1 import EXPERIMENT_LABEL, Trial
from trimtab.controller import Context
from trimtab.features.causes.refused_pods import reported_refusal
from trimtab.features.trial.reconciler import KILL
from trimtab.plugins.trials.halving import PRUNE
from trimtab.plugins.trials.record import Record


@dataclass(frozen=True, slots=True)
class Child:
    record: Record
    resource_version: str | None
    refusal: str
    is_going: bool
    is_killed: bool
    is_pruned: bool
    is_labelled: bool

    @classmethod
    def of(cls, trial: Trial) -> Self:
        metadata = trial.metadata
        return cls(
            record=Record.of(trial),
            resource_version=metadata.resource_version,
            refusal=reported_refusal(trial),
            is_going=metadata.deletion_timestamp is not None,
            is_killed=KILL in metadata.annotations,
            is_pruned=PRUNE in metadata.annotations,
            is_labelled=EXPERIMENT_LABEL in metadata.labels,
        )

    async def patch_metadata(self, ctx: Context, **metadata: Any) -> Trial:
        named = Trial.model_construct(metadata=ObjectMeta(name=self.record.name))
        return await ctx.client.patch(named, {"metadata": metadata})
