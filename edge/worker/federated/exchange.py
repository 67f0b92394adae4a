"""The aggregator's side of the wire.

Each request carries a trainer's token.

- `GET /v2/turn` waits until the trainer has an order, in step S of round N.
- `GET /v1/weights/N` is what round N starts from, and `/v2/weights/N/K` its other arrays.
- `PUT /v2/replies/N/S` is the trainer's result. Its metadata holds the samples and metrics.
- `POST /v2/declines/N/S` says that the trainer has no result, and why.
- `POST /v1/crashes/N` says that the trainer's own function raised in round N.
- `POST /v1/leave` says that the trainer has the final weights.

A trainer of the first version can only train the shared model. It uses `GET /v1/turn` and
`PUT /v1/updates/N`.

With the s3 transmitter, the weights and replies are objects, and a PUT has no body.
"""

import base64
import json
import os
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimtab.edge.tokens import token_hash
from trimtab.edge.worker import http
from trimtab.edge.worker.environment import WorkerError, place_in
from trimtab.edge.worker.federated.federation import Federation, Step
from trimtab.edge.worker.federated.weights import Stored
from trimtab.jobtools.storage import Place, explain, place_at

PORT = 7363
POLL_SECONDS = 15
_CHUNK = 2**20


def shelf() -> Place | None:
    """Where the aggregator and the trainers leave weights for each other, if they use S3."""
    if os.environ.get("TRANSMITTER") != "s3":
        return None
    return place_in("AGG_DATA_PATH") / os.environ.get("OWNER_UID", "job")


def weights_key(round: int, arrays: int = 0) -> str:
    return f"round-{round}/weights{f'-{arrays}' if arrays else ''}.safetensors"


def reply_key(round: int, step: int | None, trainer: str) -> str:
    return f"round-{round}/{trainer}{f'-step-{step}' if step else ''}.safetensors"


def encoded(value: Any) -> str:
    """As JSON that keeps bytes, infinities and NaN, which a config may hold."""

    def plain(odd: Any) -> Any:
        if isinstance(odd, bytes):
            return {"$base64": base64.b64encode(odd).decode()}
        if not hasattr(odd, "tolist"):
            raise WorkerError(f"a config cannot hold a {type(odd).__name__}")
        return odd.tolist()

    return json.dumps(value, default=plain)


def decoded(text: str) -> Any:
    return json.loads(
        text, object_hook=lambda e: base64.b64decode(e["$base64"]) if "$base64" in e else e
    )


def handler_for(federation: Federation, trainers: Mapping[str, str], spool: Path) -> Any:
    """`trainers` maps each token's hash to a trainer's name. Replies are kept in `spool`."""
    places = {name: place for place, name in enumerate(trainers.values())}

    class Exchange(http.Handler):
        def _route(self) -> None:
            token = self.headers.get("Authorization", "").removeprefix("Bearer ")
            trainer = trainers.get(token_hash(token))
            found = re.fullmatch(r"/(v[12]/[a-z]+)((?:/[0-9]{1,9})*)", self.path)
            if trainer is None:
                self.reply(401, {"error": "no trainer of this job has that token"})
                return
            numbers = [int(each) for each in found[2].split("/")[1:]] if found else []
            match self.command, found and found[1], numbers:
                case "GET", "v1/turn" | "v2/turn" as route, []:
                    self._send_turn(trainer, is_old=route == "v1/turn")
                case "GET", "v1/weights", [round]:
                    self._send_weights(round, 0)
                case "GET", "v2/weights", [round, arrays]:
                    self._send_weights(round, arrays)
                case "PUT", "v1/updates", [round]:
                    self._take_reply(trainer, round, None)
                case "PUT", "v2/replies", [round, number]:
                    self._take_reply(trainer, round, number)
                case "POST", "v2/declines", [round, number]:
                    why = self._told_error()
                    if step := _step_of(federation, trainer, round, number):
                        federation.decline(trainer, step, why)
                    self.reply(200, {})
                case "POST", "v1/crashes", [round]:
                    federation.crash(trainer, round, self._told_error())
                    self.reply(200, {})
                case "POST", "v1/leave", []:
                    self.reply(200, {})
                    federation.leave(trainer)
                case _:
                    self.reply(404, {"error": "no such route"})

        do_GET = do_PUT = do_POST = _route

        def _send_turn(self, trainer: str, *, is_old: bool) -> None:
            step = federation.turn(trainer, POLL_SECONDS, is_old=is_old)
            turn = {"task": "wait", "round": (step or federation.step).round, "trainer": trainer}
            if step:
                task, details, arrays = step.orders[trainer]
                turn |= {"task": task, "step": step.number, "arrays": arrays, **details}
                turn |= {"place": places[trainer], "places": len(places)}
            self.reply(200, turn)

        def _told_error(self) -> str:
            try:
                return str(json.loads(self.read_body(_CHUNK) or b"")["error"])
            except (ValueError, TypeError, KeyError):
                return "it did not say why"

        def _send_weights(self, round: int, arrays: int) -> None:
            try:
                # Each round has its own files, which are removed when the next one opens.
                file = (spool / weights_key(round, arrays)).open("rb")
            except FileNotFoundError:
                self.reply(409, {"error": f"round {round} is over"})
                return
            with file:
                self.send_response(200)
                self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
                self.end_headers()
                shutil.copyfileobj(file, self.wfile, _CHUNK)

        def _take_reply(self, trainer: str, round: int, number: int | None) -> None:
            if not (step := _step_of(federation, trainer, round, number)):
                self._read_into(Path(os.devnull), 0)
                self.reply(409, {})
                return
            file, is_taken = spool / f"{secrets.token_hex(8)}.safetensors", False
            try:
                self._receive(file, reply_key(round, number, trainer), step.largest)
                step.check(reply := Stored(file))
                is_taken = federation.submit(trainer, step, reply)
            except ValueError as error:
                if step.needed:
                    federation.refuse(trainer, round, str(error))
                else:
                    federation.decline(trainer, step, str(error))
                self.reply(400 if step.needed else 409, {"error": str(error)})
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
            self._read_into(file, largest)
            if self.body_size > largest:
                raise ValueError(f"it has {self.body_size} bytes, far more than the shared model")

        def _read_into(self, file: Path, largest: int) -> None:
            left = self.body_size
            with file.open("wb") as copy:
                # Read even an unwanted body to its end, or the trainer would not get the answer.
                while left and (chunk := self.rfile.read(min(left, _CHUNK))):
                    left -= len(chunk)
                    if self.body_size <= largest:
                        copy.write(chunk)
            if left:
                raise ConnectionError

    return Exchange


def _step_of(federation: Federation, trainer: str, round: int, number: int | None) -> Step | None:
    """The open step, if it is the one named and wants the trainer. No number names training."""
    step = federation.step
    is_named = step.round == round and (step.number == number if number else step.needed)
    return step if is_named and federation.wants(trainer) else None
