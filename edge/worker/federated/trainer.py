"""Takes part in the rounds of a federated job."""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from trimtab.edge.worker import http, peers
from trimtab.edge.worker.dataset import Dataset, dataset_in
from trimtab.edge.worker.environment import WorkerError, parameter, required
from trimtab.edge.worker.federated import exchange
from trimtab.edge.worker.federated.tensors import as_array, cast, for_script, is_narrow
from trimtab.edge.worker.federated.weights import Stored, Update, Weights, store
from trimtab.jobtools.signals import heed_sigterm
from trimtab.jobtools.storage import explain, place_at

_LONGEST_WAIT, _LONGEST_ERROR = 2, 200
# The aggregator checks an update before it answers.
_TIMEOUT_SECONDS = 120


def train(fit: Callable[[Weights, Dataset], Update], *, initial: Weights) -> Weights:
    """Call `fit` with the shared weights in each round, and return the final ones.

    Without a pretrained model, all trainers begin from the `initial` of the first to arrive. A
    trainer outlasts restarts of the aggregator, and after its own restart joins the current round.
    """
    heed_sigterm()
    dataset, link = dataset_in("TRAIN_DATASET_URL"), _Link()
    with tempfile.TemporaryDirectory() as spool:
        shared, own, trained = Path(spool, "shared"), Path(spool, "own"), None
        while True:
            turn = link.patiently(link.turn)
            if not turn or turn["task"] == "wait":
                continue
            task, round = turn["task"], turn["round"]
            if round == 0:
                store(initial, own)
            # An aggregator that has restarted asks again for what it had not yet averaged.
            elif round != trained or task == "finish":
                if not link.patiently(partial(link.download, round, shared)):
                    continue
                if task == "finish":
                    break
                try:
                    _keep(fit(for_script(Stored(shared), initial), dataset), own, Stored(shared))
                except Exception as error:
                    link.tell_crash(round, error)
                    raise
            trained = round
            link.patiently(partial(link.upload, round, turn["trainer"], own))
        link.leave()
        return for_script(Stored(shared), initial)


def _keep(update: Update, file: Path, shared: Stored) -> None:
    if not isinstance(update, Update):
        raise WorkerError("the function given to `federated.train` must return an Update")
    weights = {name: as_array(name, each) for name, each in update.weights.items()}
    # Arithmetic widens a narrow type, and a PyTorch script was given it as float32.
    for name in (each for each in weights if each in shared and is_narrow(shared.dtype(each))):
        weights[name] = cast(weights[name], shared.dtype(name))
    store(weights, file, {"samples": update.samples, "metrics": update.metrics})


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
        with self._request("GET", "/v1/turn", timeout=2 * exchange.POLL_SECONDS) as reply:
            return _answer(reply, "this trainer")

    def download(self, round: int, file: Path) -> bool:
        if self._shelf:
            place_at(str(file)).take(self._shelf / exchange.weights_key(round))
            return True
        with self._request("GET", f"/v1/weights/{round}", timeout=_TIMEOUT_SECONDS) as reply:
            if reply.status != 200:
                return False
            with file.open("wb") as copy:
                shutil.copyfileobj(reply, copy, 2**20)
            if reply.length:
                raise ConnectionError("the weights were cut short")
        return True

    def upload(self, round: int, trainer: str, file: Path) -> None:
        if self._shelf:
            (self._shelf / exchange.update_key(round, trainer)).take(place_at(str(file)))
        with file.open("rb") as update:
            body = b"" if self._shelf else update
            path = f"/v1/updates/{round}"
            with self._request("PUT", path, body, timeout=_TIMEOUT_SECONDS) as reply:
                _answer(reply, f"the update of round {round}")

    def tell_crash(self, round: int, error: Exception) -> None:
        body = http.to_json({"error": f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]})
        path = f"/v1/crashes/{round}"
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
