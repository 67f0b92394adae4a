"""Prints pip requirements: each dependency at exactly its lower bound, and the test tools.

A resolver's "lowest" mode would quietly take a later version where two bounds conflict.
"""

import tomllib
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parents[1]
_NOT_FOR_TESTS = ("import-linter", "mypy", "types-")


def main() -> None:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    groups = [settings["build-system"]["requires"], project["dependencies"]]
    # Flower's own pins conflict with the others' lower bounds.
    groups += [each for name, each in project["optional-dependencies"].items() if name != "flower"]
    for requirement in chain(*groups):
        if not requirement.startswith("trimtab["):
            print(requirement.replace(">=", "==", 1))
    for tool in settings["dependency-groups"]["dev"]:
        if not tool.startswith(_NOT_FOR_TESTS):
            print(tool)


if __name__ == "__main__":
    main()
