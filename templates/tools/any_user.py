"""Give the running uid a name and a home where /etc/passwd has none."""

import os
import pwd

_look_up = pwd.getpwuid


def _getpwuid(uid: int) -> pwd.struct_passwd:
    try:
        return _look_up(uid)
    except KeyError:
        if uid != os.getuid():
            raise
        name = os.environ.get("USER", "envlock")
        home = os.environ.get("HOME", "/home/envlock")
        return pwd.struct_passwd((name, "x", uid, os.getgid(), "", home, "/bin/sh"))


pwd.getpwuid = _getpwuid
