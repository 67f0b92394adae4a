"""The metrics over time that trimtab adds to the status of several kinds."""
