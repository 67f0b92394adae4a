"""The objects that a reconciled object owns."""
