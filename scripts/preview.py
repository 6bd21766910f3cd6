"""The same as `augreg preview`. Example: python scripts/preview.py samples/photos --out grid.png"""

import sys

from augreg.cli import main

if __name__ == "__main__":
    main(["preview", *sys.argv[1:]], prog_name="augreg")
