"""trimtab's own API."""
