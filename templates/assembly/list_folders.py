"""Write the image's folders, links and files as JSON. Standard library only; Python 3.7 and later."""

import json
import os
import stat
import sys
from pathlib import Path

# Isolated from the image's variables, Python does not look beside its script.
sys.path.insert(0, str(Path(__file__).parent))

from changes import STEP, mount_points, walk

rows = []
files = []
for path, status in walk("/", {*mount_points(), STEP}):
    is_link = stat.S_ISLNK(status.st_mode)
    if is_link or stat.S_ISDIR(status.st_mode):
        link = os.readlink(path) if is_link else ""
        rows.append([path[1:], stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, link])
    else:
        files.append(path[1:])

Path(STEP, "result").write_text(json.dumps({"folders_and_links": rows, "files": files}))
