"""What the API server asks of the nodes: logs, exec and port-forward."""
