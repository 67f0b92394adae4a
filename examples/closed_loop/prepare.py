"""Stores the first models: `python prepare.py EDGE_DIRECTORY CLOUD_DIRECTORY`."""

import sys
from pathlib import Path

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC


def split():
    """Images with their digits: those that the models know, the traffic, and those to score on."""
    images, digits = load_digits(return_X_y=True)
    images, unseen, digits, answers = train_test_split(
        images / 16, digits, test_size=0.2, stratify=digits, random_state=0
    )
    return (images[:700], digits[:700]), (images[700:], digits[700:]), (unseen, answers)


def prepare(edge, cloud):
    images, digits = split()[0]
    # The edge model has seen few images, as when it is new to its site.
    small = [images[:50], digits[:50]]
    for model, file in (
        (small, edge / "first/small.joblib"),
        (small, edge / "served/small.joblib"),
        (SVC().fit(images, digits), cloud / "big/big.joblib"),
    ):
        file.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(model, file)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    prepare(*map(Path, sys.argv[1:]))
