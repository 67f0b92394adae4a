"""Runs training-operator's PyTorchJobs, TFJobs and MPIJobs as JobSets."""
