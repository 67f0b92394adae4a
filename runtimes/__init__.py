"""The TrainingRuntime registry and the plugin protocols."""
