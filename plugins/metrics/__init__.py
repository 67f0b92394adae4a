"""Reads the metrics that a Trial's job reports, from its log or through a sidecar."""
