"""The typed client, which reads, writes and watches objects."""
