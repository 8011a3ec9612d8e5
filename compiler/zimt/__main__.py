"""`python -m zimt`."""

import sys

from zimt.cli import main

sys.exit(main())
