"""Gives the running uid a name and a home where /etc/passwd has none."""

import os
import pwd

_look_up = pwd.getpwuid


def _getpwuid(uid):
    try:
        return _look_up(uid)
    except KeyError:
        if uid != os.getuid():
            raise
        name, home = os.environ.get("USER", "envlock"), os.environ.get("HOME", "/home/envlock")
        return pwd.struct_passwd((name, "x", uid, os.getgid(), "", home, "/bin/sh"))


pwd.getpwuid = _getpwuid
