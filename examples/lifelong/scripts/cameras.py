"""A sample is a camera's name, 64 pixels and a digit. Each camera is a task."""

import numpy as np
from sklearn.linear_model import SGDClassifier


def task_of(fields):
    return fields[0]


def arrays_of(dataset):
    rows = np.array([fields[1:] for fields in dataset], dtype=float)
    return rows[:, :-1], rows[:, -1].astype(int)


def fit(model, dataset):
    images, digits = arrays_of(dataset)
    if model is None:
        model = SGDClassifier(loss="log_loss", learning_rate="constant", eta0=0.05, random_state=0)
    for _ in range(20):
        model.partial_fit(images, digits, classes=range(10))
    return model


def accuracy(model, dataset):
    return model.score(*arrays_of(dataset))
