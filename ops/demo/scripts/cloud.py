"""Answers hard inputs from a big model, with a score for each digit."""

import joblib

from trimtab.edge import worker

if __name__ == "__main__":
    model = joblib.load(worker.model_path())
    worker.serve(lambda image: model.decision_function([image])[0])
