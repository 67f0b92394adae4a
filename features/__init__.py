"""The feature controllers and their registry."""
