"""The gang scheduler among Kubernetes' scheduler-plugins."""
