"""What a restarted aggregator goes on from: the last round's model, and its strategy's state.

The state has a file of its own, because the model's file is also what the trainers are sent.
"""

import hashlib
import hmac
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimtab.edge.worker.environment import WorkerError, outside, say
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.sites import Strategy
from trimtab.edge.worker.federated.weights import Stored, Weights, store
from trimtab.edge.worker.federated_files import CHECKPOINTS
from trimtab.jobtools.storage import Place, place_at

CHECKPOINT_FORMAT, STATE_FORMAT = 1, 1


class Checkpoints:
    def __init__(self, directory: Place, spool: Path, strategy: Strategy) -> None:
        job = os.environ.get("OWNER_UID", "job")
        self._model = directory / f"{CHECKPOINTS}/{job}.safetensors"
        # Rounds take turns, so the state of the stored model is whole while the next is written.
        self._states = [directory / f"{CHECKPOINTS}/{job}.strategy-{n}" for n in (0, 1)]
        self._spool, self._strategy = spool, strategy

    def last(self) -> Stored | None:
        if "OWNER_UID" not in os.environ or not self._model.exists():
            return None
        file, name = self._spool / "checkpoint", outside(self._model.url)
        place_at(str(file)).take(self._model)
        try:
            notes = Stored(file).notes
        except ValueError as error:
            raise WorkerError(f"cannot read the checkpoint {name}: {error}") from None
        if (format := notes.get("format")) != CHECKPOINT_FORMAT:
            raise WorkerError(f"{name} has the format {format}, and not {CHECKPOINT_FORMAT}")
        say(f"going on from the checkpoint of round {notes['round']}")
        return Stored(file.replace(self._file_for(notes["round"] + 1)))

    def keep(self, weights: Weights, notes: Mapping[str, Any], last: Stored | None) -> Stored:
        file, notes = self._file_for(notes["round"] + 1), {"format": CHECKPOINT_FORMAT, **notes}
        if self._strategy.name:
            self._strategy.save(state := self._spool / "state")
            self._states[notes["round"] % 2].take(place_at(str(state)))
            notes["state"] = {"format": STATE_FORMAT, "of": self._owner, "seal": _seal(state)}
            state.unlink()
        store(weights, file, notes)
        try:
            Stored(file).check_values(last)
        except ValueError as error:
            raise WorkerError(f"in the model of round {notes['round']}, {error}") from None
        self._model.take(place_at(str(file)))
        return Stored(file)

    def amend(self, weights: Weights, notes: Mapping[str, Any]) -> None:
        """Store the same round again, with other notes."""
        store(weights, file := self._spool / "checkpoint", notes)
        self._model.take(place_at(str(file)))
        file.unlink()

    def restore_state(self, notes: Mapping[str, Any]) -> None:
        """The state may be a pickle, so it is read only if this job's aggregator has sealed it."""
        if not self._strategy.name:
            return
        told, place = notes.get("state", {}), self._states[notes["round"] % 2]
        file, name = self._spool / "state", outside(place.url)
        if told and told.get("format") != STATE_FORMAT:
            raise WorkerError(f"{name} has the format {told.get('format')}, and not {STATE_FORMAT}")
        if told.get("of") != self._owner:
            say("the job's strategy has changed, so it begins anew from the checkpoint's weights")
            return
        if place.exists():
            place_at(str(file)).take(place)
        if not (file.exists() and hmac.compare_digest(_seal(file), told["seal"])):
            fix = "delete the checkpoint to begin again"
            raise WorkerError(f"{name} is missing, or this aggregator did not write it; {fix}")
        self._strategy.restore(file)
        file.unlink()

    def remove_states(self) -> None:
        for each in self._states if self._strategy.name else ():
            each.remove()

    @property
    def _owner(self) -> str:
        return hashlib.sha256(self._strategy.name.encode()).hexdigest()[:16]

    def _file_for(self, round: int) -> Path:
        file = self._spool / exchange.weights_key(round)
        file.parent.mkdir(exist_ok=True)
        return file


def _seal(file: Path) -> str:
    """No trainer has the aggregator's token, though one may be able to write to its bucket."""
    # Outside a job there is no token, and a key that nobody knows makes the state unreadable.
    key = os.environ.get("WORKER_TOKEN", "").encode() or os.urandom(32)
    with file.open("rb") as opened:
        return hmac.new(key, hashlib.file_digest(opened, "sha256").digest(), "sha256").hexdigest()
