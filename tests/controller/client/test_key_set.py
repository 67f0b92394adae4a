import random

from trimtab.controller.client.entry import Key
from trimtab.controller.client.key_set import KeySet


def test_it_answers_as_a_set_does():
    rng, ours, plain = random.Random(0), KeySet(), set()
    keys = [Key(f"team-{number % 7}", f"job-{number // 7}") for number in range(3000)]
    for _ in range(20_000):
        key, change = rng.choice(keys), rng.choice(["add", "discard"])
        getattr(ours, change)(key)
        getattr(plain, change)(key)
    assert {key for key in keys if key in ours} == plain
    for key in plain:
        assert ours
        ours.discard(key)
    assert not ours
