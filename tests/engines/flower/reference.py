"""Runs Flower's own `strategy.start` in one process, with no part of trimtab.

Its arguments are the strategy as JSON, the app's name, the rounds, and the sites' files.
"""

import copy
import json
import random
import sys

import apps
import digits_app
import numpy as np
from flwr.app import ConfigRecord, Context, RecordDict
from flwr.serverapp import strategy
from flwr.supercore.task_identity import TaskIdentity


class Direct:
    def __init__(self, app, files):
        self.app = app
        self.contexts = {
            node: Context(1, node, {"data-path": file}, RecordDict(), {"local-steps": 10})
            for node, file in enumerate(files, 1)
        }

    def get_node_ids(self):
        return list(self.contexts)

    def send_and_receive(self, messages, timeout):
        messages = sorted(messages, key=lambda each: each.metadata.dst_node_id)
        return [self.app(copy.deepcopy(e), self.contexts[e.metadata.dst_node_id]) for e in messages]


def built(name, parameters):
    inner = {"strategy": built(**parameters["strategy"])} if "strategy" in parameters else {}
    return getattr(strategy, name)(**parameters | inner)


TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 0
random.seed(7)
np.random.seed(7)
named, app, rounds, *files = sys.argv[1:]
result = built(**json.loads(named)).start(
    Direct(getattr(apps, app), files),
    digits_app.first_model(),
    int(rounds),
    train_config=ConfigRecord({"lr": 1.0}),
)
accuracy = result.evaluate_metrics_clientapp[int(rounds)]["accuracy"]
np.savez("reference", accuracy=accuracy, **{k: v.numpy() for k, v in result.arrays.items()})
