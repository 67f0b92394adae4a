"""The versions of Kubernetes that trimtab supports."""

# Before 1.31 the API server drops a Job's `successPolicy`, by which elastic jobs end.
OLDEST = (1, 31)
