"""Run in a finished image: what the named extensions installed, then whether it loads. A JSON line each."""

import ctypes
import json
import os
import re
import sys
from contextlib import suppress
from importlib import import_module, metadata


def say(report):
    sys.stdout.write(f"\nenvlock-report {json.dumps(report)}\n")
    sys.stdout.flush()


def describe(name):
    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    files = found.files or []
    return {
        "binaries": [
            os.path.realpath(f.locate()) for f in files if re.search(r"\.(so[.0-9]*|cubin|fatbin)$", f.name)
        ],
        "modules": sorted({f.parts[0] for f in files if f.parts[1:] == ("__init__.py",)}),
        "ships_sources": any(f.suffix == ".cu" for f in files),
    }


def load_errors(paths):
    """One library may need another to be loaded first, so try until no more will load."""
    errors = {}
    for path in paths:
        try:
            ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_GLOBAL)
        except OSError as problem:
            errors[path] = str(problem)
    return errors if len(errors) == len(paths) else load_errors(list(errors))


def main():
    installed = {name: describe(name) for name in sys.argv[1:]}
    say(installed)
    abi = None
    with suppress(ImportError, AttributeError):
        abi = bool(import_module("torch").compiled_with_cxx11_abi())
    present = list(filter(None, installed.values()))
    for module in (module for extension in present for module in extension["modules"]):
        # A package may load what its libraries need, and may well fail afterwards for want of a GPU.
        with suppress(Exception):
            import_module(module)
    libraries = [path for extension in present for path in extension["binaries"] if ".so" in path]
    say({"cxx11_abi": abi, "errors": load_errors(libraries)})


main()
