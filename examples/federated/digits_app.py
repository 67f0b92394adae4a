"""A Flower app that learns scikit-learn's digits by softmax regression. It knows no trimtab."""

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

app = ClientApp()


def first_model() -> ArrayRecord:
    return ArrayRecord({"weight": Array(np.zeros((64, 10))), "bias": Array(np.zeros(10))})


def samples(context: Context, *, held_out: bool):
    """Each line has 64 pixels and then the digit. One line in five is held out."""
    rows = np.loadtxt(context.node_config["data-path"])
    rows = rows[(np.arange(len(rows)) % 5 == 0) == held_out]
    return rows[:, :-1], rows[:, -1].astype(int)


@app.train()
def train(message: Message, context: Context) -> Message:
    images, digits = samples(context, held_out=False)
    shared, config = message.content["arrays"], message.content["config"]
    first_weight, first_bias = shared.to_numpy_ndarrays()
    weight, bias = shared.to_numpy_ndarrays()
    # FedProx sends this, to keep a site's model near the shared one.
    pull = config.get("proximal-mu", 0.0)
    for _ in range(context.run_config["local-steps"]):
        scores = images @ weight + bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[digits]
        weight -= config["lr"] * (images.T @ errors / len(digits) + pull * (weight - first_weight))
        bias -= config["lr"] * (errors.mean(axis=0) + pull * (bias - first_bias))
    arrays = ArrayRecord({"weight": Array(weight), "bias": Array(bias)})
    metrics = MetricRecord({"num-examples": len(digits), "train_loss": np.mean(errors**2).item()})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    images, digits = samples(context, held_out=True)
    weight, bias = message.content["arrays"].to_numpy_ndarrays()
    accuracy = np.mean((images @ weight + bias).argmax(axis=1) == digits).item()
    metrics = MetricRecord({"num-examples": len(digits), "accuracy": accuracy})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
