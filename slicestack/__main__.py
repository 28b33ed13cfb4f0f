import sys

from slicestack.cli import main

sys.exit(main())
