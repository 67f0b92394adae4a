"""The workers of the demo. Each runs in a pod, and can be copied as a start for your own."""
