"""Goes on training the latest model, on the samples that are new in this round."""

from typing import Any

import joblib
import numpy as np

from trimtab.edge import worker


def fit(model: Any, dataset: worker.Dataset) -> Any:
    rows = np.array(list(dataset), dtype=float)
    for _ in range(worker.parameter("epochs", 10)):
        model.partial_fit(rows[:, :-1], rows[:, -1].astype(int))
    print(f"trained on {len(rows)} samples")
    return model


if __name__ == "__main__":
    worker.train(fit, load=joblib.load, save=joblib.dump)
