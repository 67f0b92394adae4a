"""Answers from a small model that sees a quarter of the pixels, unless it is unsure."""

from typing import Any

import joblib
import numpy as np

from trimtab.edge import worker


def shrunk(images: Any) -> Any:
    return np.reshape(images, (-1, 4, 2, 4, 2)).mean(axis=(2, 4)).reshape(-1, 16)


if __name__ == "__main__":
    model = joblib.load(worker.model_path())
    infer = worker.JointInference(lambda image: model.predict_proba(shrunk(image))[0])
    worker.serve(lambda images: [np.argmax(infer(image).result) for image in images])
