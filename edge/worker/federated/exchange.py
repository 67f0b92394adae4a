"""The aggregator's side of the wire.

Each request carries a trainer's token.

- `GET /v1/turn` waits until the trainer has something to do.
- `GET /v1/weights/N` is what round N starts from.
- `PUT /v1/updates/N` is the trainer's result. Its metadata holds the samples and metrics.
- `POST /v1/crashes/N` says that the trainer's own function raised in round N.
- `POST /v1/leave` says that the trainer has the final weights.

With the s3 transmitter, the weights and updates are objects, and the PUT has no body.
"""

import json
import math
import os
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimtab.edge.tokens import token_hash
from trimtab.edge.worker import http
from trimtab.edge.worker.environment import place_in
from trimtab.edge.worker.federated.federation import Federation
from trimtab.edge.worker.federated.weights import Stored
from trimtab.jobtools.storage import Place, explain, place_at

PORT = 7363
POLL_SECONDS = 15
_CHUNK = 2**20
# In bytes: how much larger than the shared model an update may be, and the limit with no model yet.
_MARGIN, _LARGEST_MODEL = 2**20, 2**35


def shelf() -> Place | None:
    """Where the aggregator and the trainers leave weights for each other, if they use S3."""
    if os.environ.get("TRANSMITTER") != "s3":
        return None
    return place_in("AGG_DATA_PATH") / os.environ.get("OWNER_UID", "job")


def weights_key(round: int) -> str:
    return f"round-{round}/weights.safetensors"


def update_key(round: int, trainer: str) -> str:
    return f"round-{round}/{trainer}.safetensors"


def handler_for(federation: Federation, trainers: Mapping[str, str], spool: Path) -> Any:
    """`trainers` maps each token's hash to a trainer's name. Updates are kept in `spool`."""

    class Exchange(http.Handler):
        def _route(self) -> None:
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            trainer = trainers.get(token_hash(token))
            found = re.fullmatch(r"/v1/([a-z]+)(?:/([0-9]{1,9}))?", self.path)
            if trainer is None:
                self.reply(401, {"error": "no trainer of this job has that token"})
                return
            match self.command, found and found[1], found and found[2]:
                case "GET", "turn", None:
                    task, round = federation.turn(trainer, POLL_SECONDS)
                    self.reply(200, {"task": task, "round": round, "trainer": trainer})
                case "GET", "weights", str(round_text):
                    self._send_weights(int(round_text))
                case "PUT", "updates", str(round_text):
                    self._take_update(trainer, int(round_text))
                case "POST", "crashes", str(round_text):
                    federation.crash(trainer, int(round_text), self._told_error())
                    self.reply(200, {})
                case "POST", "leave", None:
                    self.reply(200, {})
                    federation.leave(trainer)
                case _:
                    self.reply(404, {"error": "no such route"})

        do_GET = do_PUT = do_POST = _route

        def _told_error(self) -> str:
            try:
                return str(json.loads(self.read_body(_MARGIN) or b"")["error"])
            except (ValueError, TypeError, KeyError):
                return "it did not say why"

        def _send_weights(self, round: int) -> None:
            try:
                # Each round has its own file, which is removed when the next one opens.
                file = (spool / weights_key(round)).open("rb")
            except FileNotFoundError:
                self.reply(409, {"error": f"round {round} is over"})
                return
            with file:
                self.send_response(200)
                self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
                self.end_headers()
                shutil.copyfileobj(file, self.wfile, _CHUNK)

        def _take_update(self, trainer: str, round: int) -> None:
            model, file = federation.model, spool / f"{secrets.token_hex(8)}.safetensors"
            largest = model.size + _MARGIN if model else _LARGEST_MODEL
            is_taken = False
            try:
                self._receive(file, update_key(round, trainer), largest)
                update = Stored(file)
                if round == federation.round:
                    update.check(federation.model)
                    if round:
                        _check_notes(update.notes)
                    is_taken = federation.submit(trainer, round, update)
            except ValueError as error:
                federation.refuse(trainer, round, str(error))
                self.reply(400, {"error": str(error)})
            except OSError as error:
                self.reply(503, {"error": explain(error)})
            else:
                self.reply(200 if is_taken else 409, {})
            finally:
                if not is_taken:
                    file.unlink(missing_ok=True)

        def _receive(self, file: Path, key: str, largest: int) -> None:
            if objects := shelf():
                place_at(str(file)).take(objects / key)
                return
            left = self.body_size
            with file.open("wb") as copy:
                # Read even an oversized body to its end, or the trainer would not get the answer.
                while left and (chunk := self.rfile.read(min(left, _CHUNK))):
                    left -= len(chunk)
                    if self.body_size <= largest:
                        copy.write(chunk)
            if left:
                raise ConnectionError
            if self.body_size > largest:
                raise ValueError(f"it has {self.body_size} bytes, far more than the shared model")

    return Exchange


def _check_notes(notes: Mapping[str, Any]) -> None:
    samples, metrics = notes.get("samples"), notes.get("metrics")
    if not isinstance(samples, int) or samples < 1:
        raise ValueError(f"its samples are {samples!r}, and must be a whole number above 0")
    if not isinstance(metrics, dict):
        raise ValueError("its metrics are no mapping")
    for name, value in metrics.items():
        if value is not None and not (isinstance(value, int | float) and math.isfinite(value)):
            raise ValueError(f"its metric {name} is no number")
