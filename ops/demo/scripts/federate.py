"""Trains the shared model on this node's samples."""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from trimtab.edge import worker
from trimtab.edge.worker import federated

INITIAL = {"coefficients": np.zeros((64, 10)), "intercepts": np.zeros(10)}


def model_with(weights: federated.Weights) -> Any:
    """Softmax regression. Unlike `LogisticRegression`, it can learn with some classes missing."""
    model = MLPClassifier(
        (), solver="sgd", learning_rate_init=1, momentum=0, batch_size=32, random_state=0
    )
    model.partial_fit(np.zeros((32, 64)), [0] * 32, classes=range(10))
    model.coefs_[0][:], model.intercepts_[0][:] = weights["coefficients"], weights["intercepts"]
    return model


def fit(weights: federated.Weights, dataset: worker.Dataset) -> federated.Update:
    rows = np.array(list(dataset), dtype=float)
    images, digits, model = rows[:, :-1], rows[:, -1].astype(int), model_with(weights)
    metrics = {"accuracy": model.score(images, digits)}
    model.partial_fit(images, digits)
    trained = {"coefficients": model.coefs_[0], "intercepts": model.intercepts_[0]}
    return federated.Update(trained, len(rows), metrics)


if __name__ == "__main__":
    federated.train(fit, initial=INITIAL)
