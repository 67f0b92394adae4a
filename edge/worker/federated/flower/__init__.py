"""Runs Flower's strategies and ClientApps on the exchange. Only this package imports `flwr`."""
