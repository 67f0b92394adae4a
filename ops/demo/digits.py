"""The demo's data, and its files on the nodes."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

# The names that the demo's manifests use for the nodes.
NODES = ("edge-0", "edge-1", "cloud-0")


class Digits:
    """`folder_of` gives the demo's folder on a node."""

    def __init__(self, folder_of: Callable[[str], Path]) -> None:
        self._folder_of = folder_of
        images, digits = load_digits(return_X_y=True)
        parts = train_test_split(
            images / 16, digits, test_size=0.2, stratify=digits, random_state=0
        )
        self.images, self.test_images, self.digits, self.test_digits = parts

    def path(self, node: str, name: str) -> Path:
        path = self._folder_of(node) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def append(self, file: Path, images: Any, digits: Any) -> None:
        rows = np.column_stack([images, digits])
        with file.open("a") as dataset:
            dataset.write("".join(" ".join(f"{each:g}" for each in row) + "\n" for row in rows))

    def accuracy(self, answers: Any) -> float:
        return float(np.mean(np.equal(answers, self.test_digits)))


def copy_scripts(files: Digits) -> None:
    scripts = Path(__file__).parent / "scripts"
    for node in NODES:
        shutil.copytree(scripts, files.path(node, "scripts"), dirs_exist_ok=True)
