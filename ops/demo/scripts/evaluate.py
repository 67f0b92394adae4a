"""Scores the new model and the deployed one, on the samples that were held out."""

from typing import Any

import joblib
import numpy as np

from trimtab.edge import worker


def score(model: Any, dataset: worker.Dataset) -> dict[str, float]:
    rows = np.array(list(dataset), dtype=float)
    return {"accuracy": model.score(rows[:, :-1], rows[:, -1].astype(int))}


if __name__ == "__main__":
    worker.evaluate(score, load=joblib.load)
