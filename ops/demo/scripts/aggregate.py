"""Averages the trainers' weights, round after round."""

from trimtab.edge.worker import federated

if __name__ == "__main__":
    federated.aggregate()
