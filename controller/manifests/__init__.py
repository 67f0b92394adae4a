"""The CRDs, RBAC and Deployment that put a manager into a cluster."""
