"""``python -m policybounds``."""

import sys

from policybounds.cli import main

if __name__ == "__main__":
    sys.exit(main())
