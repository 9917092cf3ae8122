import sys

from mia.cli import main

sys.exit(main())
