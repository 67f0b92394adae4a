"""Checks an object before it is stored."""
