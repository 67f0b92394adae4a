import pytest

from trimtab.controller.leaderelection import election


@pytest.fixture
def replica(manager, monkeypatch):
    for name, seconds in (("RETRY_SECONDS", 0.1), ("RENEW_DEADLINE", 3), ("LEASE_SECONDS", 4)):
        monkeypatch.setattr(election, name, seconds)
    return lambda *parts, shards=4, **options: manager(*parts, shards=shards, **options)
