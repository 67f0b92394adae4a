"""Kueue's API, as far as trimtab reads it."""
