"""Admission and conversion webhooks. `trimtab.controller` exports their public names."""
