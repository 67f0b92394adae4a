"""Runs controllers and webhooks as a program: settings, start and stop, probes and logs."""
