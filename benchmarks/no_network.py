"""Importing this takes the process off the network. It needs the right to make a namespace, as root has."""

import ctypes
import os

CLONE_NEWNET = 0x40000000

if ctypes.CDLL(None).unshare(CLONE_NEWNET):
    # Python would go on after an exception.
    os._exit(99)


class Left(Warning):
    """Name this in PYTHONWARNINGS, and Python imports the module before any package's code, even a .pth."""
