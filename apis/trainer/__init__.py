"""Kubeflow Trainer: TrainJobs and the runtimes that they are made from."""
