"""The Flower app of `hack.bench.flower`: the example's model, with 200 MB of arrays beside it.

Each site changes all of those arrays in each round, so no runtime can skip or share a transfer.
"""

import hashlib
import json
import time
from pathlib import Path

import digits_app
import numpy as np
from flwr.app import Array, ConfigRecord
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

BALLAST = [f"ballast-{number}" for number in range(20)]
CONFIG = {"lr": 1.0}


def first_model():
    model, random = digits_app.first_model(), np.random.default_rng(0)
    for name in BALLAST:
        model[name] = Array(random.random(200_000_000 // 4 // len(BALLAST), np.float32))
    return model


def with_ballast(message, context, call_next):
    ballast = {name: message.content["arrays"].pop(name) for name in BALLAST}
    reply = call_next(message, context)
    for name in BALLAST if "arrays" in reply.content else ():
        step = 1 + context.node_config["partition-id"]
        reply.content["arrays"][name] = Array(ballast.pop(name).numpy() + step)
    return reply


client = ClientApp(mods=[with_ballast])
client.train()(digits_app.train)
client.evaluate()(digits_app.evaluate)


def finish(file, ends, arrays):
    """`ends` are the times at which the rounds ended, and `arrays` yields the result by name."""
    digest, model = hashlib.sha256(), {}
    for name, each in arrays:
        digest.update(each.data)
        model |= {} if name in BALLAST else {name: each.tolist()}
    draft = Path(f"{file}.part")
    draft.write_text(json.dumps({"ends": ends, "digest": digest.hexdigest(), **model}))
    draft.replace(file)


server = ServerApp()


@server.main()
def under_flower(grid, context):
    ends = []
    result = FedAvg().start(
        grid,
        first_model(),
        context.run_config["rounds"],
        train_config=ConfigRecord(CONFIG),
        evaluate_fn=lambda round, _: ends.append(time.monotonic()) if round else None,
    )
    arrays = ((name, result.arrays[name].numpy()) for name in sorted(result.arrays))
    finish(context.run_config["result"], ends, arrays)


def under_trimtab(file):
    from trimtab.edge.worker import federated

    ends = []
    weights = federated.aggregate(
        initial=first_model(),
        config=lambda _: CONFIG,
        evaluate=lambda _: ends.append(time.monotonic()) or {},
    )
    finish(file, ends, sorted(weights.items()))
