"""Drives the manager through what clusters do to it. `make chaos` runs it all."""
