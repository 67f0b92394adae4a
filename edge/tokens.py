"""How an agent or an aggregator knows a worker's token without holding it."""

import hashlib


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
