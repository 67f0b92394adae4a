"""Prunes and defaults an object by its kind's schema."""
