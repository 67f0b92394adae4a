"""Fetches and runs a real etcd and API server."""
