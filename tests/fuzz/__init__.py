"""Fuzzes the parsers that are ours. `make fuzz` runs it, and `make test` replays what it found."""
