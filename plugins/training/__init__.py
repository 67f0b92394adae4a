"""The plugins that turn a TrainJob into a JobSet or a PyTorchJob, and what its pods need."""
