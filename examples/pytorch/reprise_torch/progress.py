"""Tells the user what a long export is doing."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_COUNTS = 2


def to_stderr(line: str) -> None:
    print(f"reprise: {line}", file=sys.stderr, flush=True)


class Progress:
    def __init__(self, show: Callable[[str], None] | None) -> None:
        self._show = show
        self._start = self._last = time.monotonic()

    def say(self, what: str) -> None:
        self._last = time.monotonic()
        if self._show is not None:
            self._show(f"{self._last - self._start:5.1f} s  {what}")

    def update(self, what: str, done: int, total: int) -> None:
        """Says that a step has begun, and then how far it is, from time to time."""
        if done == 0:
            self.say(what if total == 1 else f"{what} at {total:,} shapes")
        else:
            self.remind(f"{what}: {done:,} of {total:,} shapes")

    def remind(self, what: str) -> None:
        """Says something only if nothing has been said for a while."""
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_COUNTS:
            self.say(what)

    def count(self, what: str, shapes: Sequence[T]) -> Iterator[T]:
        for done, shape in enumerate(shapes):
            self.update(what, done, len(shapes))
            yield shape
