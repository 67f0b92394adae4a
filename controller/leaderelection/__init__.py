"""Decides which replica may write: Leases, the write fence and shards."""
