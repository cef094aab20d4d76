"""`python -m mixpipe` is the `mixpipe` command."""

import sys

from mixpipe.cli import main

if __name__ == "__main__":
    sys.exit(main())
