"""The API of Kubeflow's Spark operator."""
