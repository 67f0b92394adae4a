"""The pods that run an edge job's workers: how they are made, and how they are doing."""
