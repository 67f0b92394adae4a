"""KubeRay's API."""
