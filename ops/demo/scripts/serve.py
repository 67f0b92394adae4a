"""Answers from the deployed model."""

import joblib

from trimtab.edge import worker

if __name__ == "__main__":
    model = worker.ServedModel(joblib.load)
    worker.serve(lambda images: {"round": model.round, "digits": model.current.predict(images)})
