"""Compile a folder below /out, as the Dockerfile does. Standard library only; Python 3.7 and later.

bytecode.py FOLDER
"""

import sys
from pathlib import Path

from layer import write_bytecode

write_bytecode(Path(sys.argv[1]), staged_in=Path("/out"))
