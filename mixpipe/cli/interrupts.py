"""Ctrl-C during a fit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mixpipe.runner import Progress, Watcher


@contextmanager
def between_iterations(watch: Watcher | None) -> Iterator[Watcher | None]:
    """Yields a watcher that stops the fit once Ctrl-C is pressed. A second press acts at once.

    A KeyboardInterrupt raised as a compiled kernel returns would surface as a SystemError.
    """
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_ours and threading.current_thread() is threading.main_thread()):
        yield watch
        return
    pressed = False

    def note(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    def stop_or_watch(progress: Progress) -> None:
        if pressed:
            raise KeyboardInterrupt
        if watch:
            watch(progress)

    signal.signal(signal.SIGINT, note)
    try:
        yield stop_or_watch
    except SystemError:
        if not pressed:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt
