"""ClientApps and strategies for the tests. They run in Flower's environment."""

import os
import threading
import time
from pathlib import Path

import digits_app
import numpy as np
from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Error,
    Message,
    MetricRecord,
    RecordDict,
)
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp.strategy import FedAvg


def digits_with(*mods):
    app = ClientApp()
    app.train(mods=list(mods))(digits_app.train)
    app.evaluate()(digits_app.evaluate)
    return app


def changing(change):
    def mod(message, context, call_next):
        reply = call_next(message, context)
        change(reply.content)
        return reply

    return mod


def remembering(message, context, call_next):
    """Its steps shrink with each call, so a call that is repeated would change the result."""
    memory = context.state.setdefault("memory", MetricRecord({"calls": 0}))
    memory["calls"] += 1
    config = message.content["config"]
    config["lr"] /= memory["calls"]
    os.write(1, f"fit {config['server-round']}\n".encode())
    while config["server-round"] >= int(os.environ.get("PAUSE_AT", 99)) and not Path("go").exists():
        time.sleep(0.01)
    return call_next(message, context)


def poison(content):
    content["arrays"] = ArrayRecord(
        {k: Array(-5 * v.numpy()) for k, v in content["arrays"].items()}
    )


def spoil(content):
    content["arrays"]["bias"] = Array(np.full(10, np.nan))


digits = digits_app.app
stateful = digits_with(remembering)
clipped, adaptively_clipped = digits_with(fixedclipping_mod), digits_with(adaptiveclipping_mod)
poisoning, spoiling = digits_with(changing(poison)), digits_with(changing(spoil))
misshapen = digits_with(changing(lambda content: content["arrays"].pop("bias")))
uncounted = digits_with(changing(lambda content: content["metrics"].pop("num-examples")))
talkative = digits_with(changing(lambda content: content["metrics"].update(own=[1.0, 2.0])))
declining = digits_with(lambda message, *_: Message(Error(0, "no power"), reply_to=message))
crashing = digits_with(lambda *_: 1 / 0)


class Adding(NumPyClient):
    """Array n gains n in each round. With 12 arrays, their order by name would be another."""

    def get_parameters(self, config):
        return [np.zeros(n + 1, np.float32) for n in range(12)]

    def fit(self, parameters, config):
        return [each + np.float64(n) for n, each in enumerate(parameters)], 2, {"note": "text"}

    def evaluate(self, parameters, config):
        return float(parameters[11][0]), 1, {"round": config["server-round"]}


legacy = ClientApp(lambda context: Adding().to_client())

personal = ClientApp()


@personal.query("place")
def tell_place(message, context):
    told = {key: context.node_config[key] for key in ("partition-id", "num-partitions")}
    told["secret"] = message.content["question"]["secret"][::-1]
    return Message(RecordDict({"told": ConfigRecord(told)}), reply_to=message)


@personal.train()
def add_nudge(message, context):
    weights, [nudge] = message.content["model"], message.content["nudge"].to_numpy_ndarrays()
    step = nudge * message.content["config"]["lr"] * context.run_config["own.scale"]
    model = ArrayRecord({name: Array(each.numpy() + step) for name, each in weights.items()})
    return Message(RecordDict({"step": ArrayRecord([step]), "model": model}), reply_to=message)


class Personal(FedAvg):
    """Asks the grid itself, sends each site its own arrays, and keeps replies for later rounds."""

    def __init__(self, decay: float):
        super().__init__()
        self.decay, self.steps, self.lock, self.first = decay, [], threading.Lock(), lambda x: x[0]

    def configure_train(self, server_round, arrays, config, grid):
        question = RecordDict({"question": ConfigRecord({"secret": b"\xff\0"})})
        nodes = list(grid.get_node_ids())
        ids = grid.push_messages(Message(question, node, "query.place") for node in 2 * nodes)
        answers = {
            each.metadata.src_node_id: each.content["told"] for each in grid.pull_messages(ids)
        }
        [unknown] = grid.send_and_receive([Message(question, nodes[0], "query.other")])
        assert "No query function registered" in unknown.error.reason
        config["lr"] *= self.decay
        for node, told in answers.items():
            assert (told["secret"], told["num-partitions"]) == (b"\0\xff", len(nodes))
            nudge = ArrayRecord([np.array([float(told["partition-id"])])])
            yield Message(
                RecordDict({"nudge": nudge, "model": arrays, "config": config}), node, "train"
            )

    def aggregate_train(self, server_round, replies):
        self.steps += [each.content["step"]["0"] for each in replies]
        total = sum(self.first(each.numpy()) for each in self.steps)
        return replies[-1].content["model"], MetricRecord({"steps": float(total)})


class Idle(FedAvg):
    def aggregate_train(self, server_round, replies):
        return None, None


boosting = ClientApp()


@boosting.train()
def add_tree(message, context):
    """As much of XGBoost's model as Flower's strategies read."""
    trees = '{"gbtree_model_param": {"num_trees": "1", "num_parallel_tree": "1"}, "trees": [{}], '
    trees += '"iteration_indptr": [0, 1], "tree_info": [0]}'
    model = f'{{"learner": {{"gradient_booster": {{"model": {trees}}}}}}}'.encode()
    model += b" " * message.content["config"]["server-round"]
    arrays, metrics = ArrayRecord([np.frombuffer(model, np.uint8)]), {"num-examples": 1}
    return Message(
        RecordDict({"arrays": arrays, "metrics": MetricRecord(metrics)}), reply_to=message
    )
