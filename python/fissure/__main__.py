import sys

from fissure._cli.main import main

sys.exit(main())
