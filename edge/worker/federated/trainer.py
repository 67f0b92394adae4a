"""Takes part in the rounds of a federated job."""

import json
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from trimtab.edge.worker import http, peers
from trimtab.edge.worker.dataset import dataset_in
from trimtab.edge.worker.environment import WorkerError, parameter, required
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.script import Declined, Learner, Script, Turn
from trimtab.edge.worker.federated.tensors import for_script
from trimtab.edge.worker.federated.weights import Stored, Update, Weights, store
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import explain, place_at

_LONGEST_WAIT, _LONGEST_ERROR = 2, 200
# The aggregator checks an update before it answers.
_TIMEOUT_SECONDS = 120

# A reply's file, or the reason why there is none.
_Answer: TypeAlias = Path | str


def train(
    fit: Callable[..., Update] | Any,
    *,
    initial: Weights | None = None,
    evaluate: Callable[..., Mapping[str, float]] | None = None,
    held_out: float = 0.0,
) -> Weights:
    """Call `fit(weights, dataset)` with the shared weights in each round, and return the last ones.

    `evaluate(weights, dataset)` gives metrics for each round's result, on the share `held_out` of
    the samples, which `fit` never gets. Either function may take the round's config as a third
    argument. A Flower `ClientApp` can stand for both.

    If the aggregator has no weights, all trainers begin from the `initial` of the first to arrive.
    A trainer outlasts the aggregator's restarts, and after its own it joins the current round.
    """
    heed_sigterm()
    dataset, link = dataset_in("TRAIN_DATASET_URL"), _Link()
    learner: Learner
    if "flwr" in sys.modules and isinstance(fit, sys.modules["flwr.clientapp"].ClientApp):
        from trimtab.edge.worker.federated.flower.client import App

        if evaluate or held_out:
            raise WorkerError(
                "a ClientApp evaluates by itself, so pass no `evaluate` or `held_out`"
            )
        learner = App(fit, dataset, initial)
    else:
        learner = Script(fit, evaluate, dataset, held_out, initial)
    with tempfile.TemporaryDirectory() as spool:
        final = _Trainer(learner, link, Path(spool, "round")).run()
        link.leave()
        return for_script(final, initial or {})


class _Trainer:
    def __init__(self, learner: Learner, link: "_Link", spool: Path) -> None:
        self._learner, self._link, self._spool = learner, link, spool
        # An aggregator that has restarted asks again for what it had not yet stored. It must get
        # the same answers, and the learner's own state must not take a step twice.
        self._answers: dict[str, _Answer] = {}
        self._round: int | None = None

    def run(self) -> Stored:
        while True:
            turn = self._link.patiently(self._link.turn)
            if not turn or turn["task"] == "wait":
                continue
            if turn["round"] != self._round:
                shutil.rmtree(self._spool, ignore_errors=True)
                self._spool.mkdir()
                self._round, self._answers = turn["round"], {}
            if (key := json.dumps(turn)) not in self._answers:
                shared = self._spool / f"arrays-{turn.get('arrays', 0)}"
                is_at_hand = not turn["round"] or shared.exists()
                if not (
                    is_at_hand or self._link.patiently(partial(self._link.download, turn, shared))
                ):
                    continue
                if turn["task"] == "finish":
                    return Stored(shared)
                self._answers[key] = self._answer(turn, shared)
            self._link.patiently(partial(self._link.send, turn, self._answers[key]))

    def _answer(self, turn: Turn, shared: Path) -> _Answer:
        file = self._spool / f"reply-{len(self._answers)}"
        try:
            if turn["round"]:
                self._learner.reply(turn, Stored(shared), file)
            elif (initial := self._learner.initial(turn)) is not None:
                store(initial, file, {"order": list(initial)})
            else:
                return "it has no first weights; name a pretrained model, or pass `initial=`"
        except Declined as declined:
            return str(declined)[:_LONGEST_ERROR]
        except Exception as error:
            why = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
            if turn["task"].partition(".")[0] == "train":
                self._link.tell_crash(turn["round"], why)
                raise
            # A site that cannot evaluate can still train.
            traceback.print_exc()
            return why
        return file


class _Link:
    def __init__(self) -> None:
        aggregator = peers.Peer(required("AGG_IP"), parameter("AGG_PORT", exchange.PORT))
        self._request = partial(aggregator.request, token=required("WORKER_TOKEN"))
        self._shelf, self._backoff = exchange.shelf(), http.Backoff("the aggregator", _LONGEST_WAIT)

    def patiently(self, step: Callable[[], Any]) -> Any:
        """Try `step` once. After a failure, wait and return `None`: the round may have changed."""
        try:
            result = step()
        except http.UNREACHABLE as error:
            self._backoff.wait(explain(error))
            return None
        # A turn that is answered says nothing about the transfer that keeps failing.
        if step != self.turn:
            self._backoff.reset()
        return result

    def turn(self) -> Any:
        """An aggregator of the first version knows only `v1`, and its turns have no `step`."""
        with self._request("GET", "/v2/turn", timeout=2 * exchange.POLL_SECONDS) as reply:
            if reply.status != 404:
                return _answer(reply, "this trainer")
        with self._request("GET", "/v1/turn", timeout=2 * exchange.POLL_SECONDS) as reply:
            return _answer(reply, "this trainer")

    def download(self, turn: Turn, file: Path) -> bool:
        """The file appears only once it is whole."""
        round, arrays = turn["round"], turn.get("arrays", 0)
        if self._shelf:
            place_at(str(file)).take(self._shelf / exchange.weights_key(round, arrays))
            return True
        path = f"/v2/weights/{round}/{arrays}" if arrays else f"/v1/weights/{round}"
        with self._request("GET", path, timeout=_TIMEOUT_SECONDS) as reply:
            if reply.status != 200:
                return False
            with (draft := file.with_suffix(".part")).open("wb") as copy:
                shutil.copyfileobj(reply, copy, 2**20)
            if reply.length:
                raise ConnectionError("the weights were cut short")
        draft.replace(file)
        return True

    def send(self, turn: Turn, answer: _Answer) -> None:
        round, step = turn["round"], turn.get("step")
        if isinstance(answer, str):
            if not step:
                raise WorkerError(f"this trainer has no update for round {round}: {answer}")
            body, path = http.to_json({"error": answer}), f"/v2/declines/{round}/{step}"
            with self._request("POST", path, body, timeout=_TIMEOUT_SECONDS) as reply:
                _answer(reply, "this trainer")
            return
        if self._shelf:
            key = exchange.reply_key(round, step, turn["trainer"])
            (self._shelf / key).take(place_at(str(answer)))
        path = f"/v2/replies/{round}/{step}" if step else f"/v1/updates/{round}"
        with answer.open("rb") as file:
            update = b"" if self._shelf else file
            with self._request("PUT", path, update, timeout=_TIMEOUT_SECONDS) as reply:
                _answer(reply, f"the update of round {round}")

    def tell_crash(self, round: int, why: str) -> None:
        body, path = http.to_json({"error": why}), f"/v1/crashes/{round}"
        with suppress(*http.UNREACHABLE), self._request("POST", path, body, timeout=10):
            pass

    def leave(self) -> None:
        with suppress(*http.UNREACHABLE), self._request("POST", "/v1/leave", timeout=10):
            pass


def _answer(reply: Any, subject: str) -> Any:
    answer = json.loads(reply.read())
    # While a changed job's pods are replaced, the old aggregator does not know a new trainer.
    if reply.status == 401 or reply.status >= 500:
        raise ConnectionError(answer["error"])
    if reply.status not in (200, 409):
        raise WorkerError(f"the aggregator refused {subject}: {answer['error']}")
    return answer
