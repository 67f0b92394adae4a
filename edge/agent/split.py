"""Decides which samples are held out for evaluation, by their number in the file alone.

The file is cut into runs with one held-out sample each, so the shares are exact however the lines
arrive. That sample's place in its run is scrambled: in a file that cycles through ten classes,
every fifth line would cover only two classes.
"""

import hashlib
import itertools
from collections.abc import Iterator
from fractions import Fraction


class Split:
    def __init__(self, train_prob: float) -> None:
        # The float is converted through its text, so that 0.8 is exactly four fifths.
        self._held, self._of = (1 - Fraction(str(train_prob))).as_integer_ratio()

    def held_out(self, start: int, stop: int) -> Iterator[int]:
        """The numbers of the held-out samples, from `start` and before `stop`."""
        for run in itertools.count(self._run_of(start)):
            if (number := self._choice(run)) >= stop:
                return
            if number >= start:
                yield number

    def count_held_out(self, start: int, stop: int) -> int:
        return self._held_before(stop) - self._held_before(start)

    def _held_before(self, number: int) -> int:
        run = self._run_of(number)
        return run + (self._choice(run) < number)

    def _run_of(self, number: int) -> int:
        return number * self._held // self._of

    def _choice(self, run: int) -> int:
        first, after = (-(-each * self._of // self._held) for each in (run, run + 1))
        scrambled = hashlib.blake2b(run.to_bytes(8), digest_size=8).digest()
        return first + int.from_bytes(scrambled) % (after - first)
