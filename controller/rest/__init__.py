"""Talks to an API server: kubeconfigs, credentials, discovery, retries and HTTP."""
