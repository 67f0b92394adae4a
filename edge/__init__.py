"""What runs beside edge workloads: the node agent, its protocol, and the worker library."""
