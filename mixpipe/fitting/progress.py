"""Progress as plain lines, for a log or a notebook."""

import sys
from time import monotonic

from mixpipe.fitting.results import Progress

_LONGEST_SILENCE = 30.0


class Lines:
    """A watcher that prints a line now and then: the longer the fit has taken, the more seldom."""

    def __init__(self, first_after: float = 0.0) -> None:
        self.began = monotonic()
        self.due = self.began + first_after

    def __call__(self, progress: Progress) -> None:
        if progress.checkpoint and (now := monotonic()) >= self.due:
            taken = now - self.began
            self.due = now + min(2 + taken / 10, _LONGEST_SILENCE)
            print(f"[{taken:.0f} s] {progress}", file=sys.stderr, flush=True)
