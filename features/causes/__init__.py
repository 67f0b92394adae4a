"""Finds why a job waits or has failed, for its status."""
