"""The plugins that turn a TrainJob into a JobSet."""
