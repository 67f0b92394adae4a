"""The cluster's fixed names and addresses. None of them exists on the host's network."""

from ipaddress import IPv4Network

DOMAIN = "cluster.local"
POD_RANGE = IPv4Network("10.244.0.0/16")
SERVICE_RANGE = IPv4Network("10.96.0.0/16")
GATEWAY = "10.244.0.1"
# This stands for the host's 127.0.0.1: as an endpoint of a Service, and with --network anywhere.
HOST_LOOPBACK = "10.244.0.254"
# With --network, the cluster's end of the link whose other end is HOST_LOOPBACK.
UPLINK = "10.244.0.253"
API_SERVICE = "10.96.0.1"
NODES = {"cloud-0": "10.244.0.2", "edge-0": "10.244.0.3", "edge-1": "10.244.0.4"}
NODE_PORT = 10250
