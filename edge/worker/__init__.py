"""The library for the scripts that run in an edge job's pods. It takes any framework's model.

It needs only the standard library. `trimtab.edge.worker.federated` also needs numpy and
safetensors, and writing to S3 needs s3fs.
"""

from trimtab.edge.worker.dataset import Dataset
from trimtab.edge.worker.environment import WorkerError, model_path, parameter
from trimtab.edge.worker.hard_examples import keep_example
from trimtab.edge.worker.incremental import evaluate, train
from trimtab.edge.worker.joint_inference import Answer, JointInference
from trimtab.edge.worker.mining import Miner, miner
from trimtab.edge.worker.served_model import ServedModel
from trimtab.edge.worker.serving import serve

__all__ = [
    "Answer",
    "Dataset",
    "JointInference",
    "Miner",
    "ServedModel",
    "WorkerError",
    "evaluate",
    "keep_example",
    "miner",
    "model_path",
    "parameter",
    "serve",
    "train",
]
