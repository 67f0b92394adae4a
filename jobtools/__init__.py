"""Programs that run in a job's pods: initializers, the query client and the metrics collector."""
