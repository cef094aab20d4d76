"""Where a pass over the rows runs."""

from mixpipe.backends.cpu import CPU

__all__ = ["CPU"]
