"""Flower's Grid, through which a strategy reaches the trainers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from numpy.typing import NDArray

from trimtab.edge.worker.environment import WorkerError
from trimtab.edge.worker.federated.exchange import encoded
from trimtab.edge.worker.federated.federation import Order, Step
from trimtab.edge.worker.federated.flower import records
from trimtab.edge.worker.federated.flower.records import LazyArray, Source
from trimtab.edge.worker.federated.sites import Sites
from trimtab.edge.worker.federated.tensors import as_array, cast
from trimtab.edge.worker.federated.weights import Stored, check_notes


class SiteGrid(Grid):  # type: ignore[misc]
    """It names every site of the job, also one that is gone.

    So a strategy's sample does not depend on who is quick to connect, and a restart repeats it.
    """

    def __init__(self, sites: Sites, samples_key: str) -> None:
        records.identify(records.AGGREGATOR)
        self._sites, self._samples_key, self._run = (
            sites,
            samples_key,
            Run.create_empty(records.RUN),
        )
        self._names = dict(enumerate(sites.names, 1))
        self._nodes = {name: node for node, name in self._names.items()}
        self._shared: Stored | None = None
        self._pushed: dict[str, Message] = {}
        self._answered: dict[str, Message] = {}

    def share(self, model: Stored) -> ArrayRecord:
        """Take `model` for the shared one, and return it as a strategy is to see it."""
        if model is not self._shared:
            self._masked = {name for name in model if np.isinf(model[name]).any()}
            self._shared, self._model = model, self._source(model)
        return records.lazy_record(self._model, model.order)

    def unmasked(self, weights: ArrayRecord) -> dict[str, NDArray[Any]]:
        """A strategy's weights in the shared model's types, and with that model's infinities."""
        arrays, model = {}, self._model
        for name, each in weights.items():
            array = as_array(name, each)
            arrays[name] = cast(array, model.dtype(name)) if name in model else array
            if name in self._masked and array.shape == model.shape(name):
                arrays[name] = np.where(np.isinf(model[name]), model[name], arrays[name])
        return arrays

    def exchange(
        self,
        messages: Iterable[Message],
        run: Callable[[Mapping[str, Order], Callable[[Stored], None]], Step],
        check: Callable[[Stored, RecordDict], None] = lambda *_: None,
    ) -> Iterator[tuple[Step, dict[str, Message], dict[str, Message]]]:
        """Each step that `messages` take, with what was sent to each site and its sound reply."""

        def check_reply(reply: Stored) -> None:
            try:
                check(reply, self._content(reply))
            except (TypeError, KeyError, AttributeError, OverflowError) as error:
                raise ValueError(f"its records cannot be read ({error!r})") from None
            reply.check_values(self._model)

        for batch in self._batches(messages):
            step = run(self._orders(batch), check_reply)
            first = next(iter(batch.values()))
            replies = {
                name: self._reply(name, batch.get(name, first), self._content(reply))
                for name, reply in step.replies.items()
            }
            yield step, batch, replies

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def get_node_ids(self) -> list[int]:
        return list(self._names)

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """They leave at the next pull."""
        pushed = {}
        for each in messages:
            was = each.metadata
            ends = was.src_node_id, was.dst_node_id
            sent = records.message(each.content, was.message_type, ends, was.group_id)
            pushed[sent.metadata.message_id] = sent
        self._pushed |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return self._pull(message_ids, None)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return self._pull(self.push_messages(messages), timeout)

    def _pull(self, ids: Iterable[str], deadline: float | None) -> list[Message]:
        """Each message gets an answer, if only an error, so a strategy that polls cannot hang."""
        pushed, self._pushed = self._pushed.values(), {}
        for step, batch, replies in self.exchange(
            pushed, lambda orders, check: self._sites.ask(orders, check, None, deadline)
        ):
            for name, sent in batch.items():
                error = Error(ErrorCode.NODE_UNAVAILABLE, f"{name} did not reply in time")
                if name in step.declined:
                    why = step.declined[name] or f"{name} has no function for this message"
                    error = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, why)
                answer = replies.get(name) or self._reply(name, sent, error)
                self._answered[sent.metadata.message_id] = answer
        return [self._answered.pop(each) for each in ids if each in self._answered]

    def _batches(self, messages: Iterable[Message]) -> Sequence[dict[str, Message]]:
        """A step has one order for each site, so a second message to a site waits for the next."""
        batches: list[dict[str, Message]] = []
        for each in messages:
            if not (name := self._names.get(node := each.metadata.dst_node_id)):
                raise WorkerError(f"the strategy wrote to node {node}, which the job does not have")
            if (batch := next((b for b in batches if name not in b), None)) is None:
                batches.append(batch := {})
            batch[name] = each
        return batches

    def _orders(self, batch: Mapping[str, Message]) -> dict[str, Order]:
        orders = {}
        # Sites that are sent the same arrays share one file.
        files: dict[tuple[Any, ...], int] = {}
        for name, each in batch.items():
            weights, extras, table = records.packed(each.content, self._model)
            key = tuple((name, id(array)) for name, array in (*weights.items(), *extras.items()))
            if key not in files:
                is_shared = not extras and (not weights or self._is_shared_model(weights))
                files[key] = 0 if is_shared else self._offer(weights, extras)
            config: Any = next(iter(each.content.config_records.values()), {})
            details = {"records": table, "config": encoded(dict(config))}
            details["group"] = each.metadata.group_id
            orders[name] = Order(each.metadata.message_type, details, files[key])
        return orders

    def _is_shared_model(self, weights: ArrayRecord) -> bool:
        return list(weights) == self._model.order and all(
            isinstance(each, LazyArray) and (each.source is self._model and each.name == name)
            for name, each in weights.items()
        )

    def _offer(self, weights: ArrayRecord, extras: Mapping[str, Any]) -> int:
        return self._sites.offer({**self.unmasked(weights), **extras}, {"order": list(weights)})

    def _content(self, reply: Stored) -> RecordDict:
        source, model = self._source(reply), self._model
        # Strategies pair a reply's arrays with the model's by their places.
        order = model.order if reply.keys() == model.keys() else reply.order
        if "records" in reply.notes:
            return records.unpacked(reply.notes["records"], source, order)
        check_notes(reply.notes)
        known = {name: each for name, each in reply.notes["metrics"].items() if each is not None}
        content = RecordDict({"arrays": records.lazy_record(source, order)} if order else {})
        content["metrics"] = MetricRecord({**known, self._samples_key: reply.notes["samples"]})
        return content

    def _reply(self, name: str, sent: Message, content: RecordDict | Error) -> Message:
        was, ends = sent.metadata, (self._nodes[name], records.AGGREGATOR)
        return records.message(content, was.message_type, ends, was.group_id, was.message_id)

    def _source(self, stored: Stored) -> Source:
        return Source(stored, self._sites.spool, hides_infinities=bool(self._masked))
