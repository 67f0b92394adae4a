"""The workers of the closed loop. The variable `role` says which one a pod is."""

import json

import joblib
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from trimtab.edge import worker


def small_model(path):
    """Its file holds the examples that it knows, and it answers as the nearest three do."""
    return KNeighborsClassifier(3).fit(*joblib.load(path))


def edge():
    small = small_model(worker.model_path())
    # The cloud answers with a score for each digit, and its best guess becomes the label.
    infer = worker.JointInference(lambda image: small.predict_proba([image])[0], label=np.argmax)

    def answer(images):
        answers = [infer(each) for each in images]
        return [{"digit": np.argmax(e.result), "fromCloud": e.from_cloud} for e in answers]

    worker.serve(answer)


def cloud():
    big = joblib.load(worker.model_path())
    worker.serve(lambda image: big.decision_function([image])[0])


def examples_in(dataset):
    images = [json.loads(dataset.file(name).read_text()) for name, _ in dataset]
    return np.array(images), np.array([int(label) for _, label in dataset])


def train():
    # A model that was trained on hard examples alone would forget the easy ones.
    def fit(known, dataset):
        return [np.concatenate(each) for each in zip(known, examples_in(dataset), strict=True)]

    worker.train(fit, load=joblib.load, save=joblib.dump)


def evaluate():
    def score(model, dataset):
        return {"agreement": model.score(*examples_in(dataset))}

    worker.evaluate(score, load=small_model)


def check():
    """A new model reaches the edge worker only once this server has loaded it."""
    model = worker.ServedModel(small_model)
    worker.serve(lambda images: model.current.predict(images))


if __name__ == "__main__":
    roles = {each.__name__: each for each in (edge, cloud, train, evaluate, check)}
    roles[worker.parameter("role")]()
