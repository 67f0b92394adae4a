"""The kinds of the group kubeflow.org."""
