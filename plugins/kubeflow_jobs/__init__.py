"""Runs the jobs of training-operator and mpi-operator as JobSets."""
