"""Does a kubelet's work for all nodes: it runs pods as processes and reports their status."""
