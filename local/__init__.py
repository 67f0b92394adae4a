"""A Kubernetes cluster on this machine that needs neither root nor a container engine."""

from trimtab.local.cluster import LocalCluster

__all__ = ["LocalCluster"]
