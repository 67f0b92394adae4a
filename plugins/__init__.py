"""Pure functions from specs to objects, and from objects to status."""
