"""The API of Kubeflow Katib."""
