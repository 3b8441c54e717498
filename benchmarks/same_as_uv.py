"""Hold the files that envlock puts in a layer against those that `uv pip install` writes, wheel by wheel.

The lock must be for the Python that runs this. Nothing in a wheel is run.

usage: python -m benchmarks.same_as_uv LOCK_FILE [--largest MEGABYTES]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from envlock.locking.extensions import sources_of
from envlock.project.judging import open_locked
from envlock.system.settings import load_settings
from tests.support.layers import compare_with_uv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--largest", type=int, default=10_000)
    args = parser.parse_args()
    project = open_locked(args.file)
    sources = sources_of(project, load_settings())
    wheels = {
        name: pin for name, pin in project.lock.wheels.items() if (pin.size or 0) <= args.largest * 10**6
    }

    files = 0
    wrong = 0
    for name, pin in wheels.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ENVLOCK_CACHE_DIR"] = f"{folder}/cache"
            ours, theirs = compare_with_uv([sources.wheel(name, pin)], Path(folder))
        files += len(theirs)
        if differing := sorted({path for path, _ in ours.items() ^ theirs.items()}):
            wrong += 1
            print(f"{pin.file}: {len(differing)} differ, such as {differing[:5]}", flush=True)

    print(f"{len(wheels) - wrong} of {len(wheels)} wheels are the same, in {files} files")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
