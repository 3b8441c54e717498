"""A full solve of 500 and of 5,000 small packages from a wheelhouse, with warm caches.

usage: python -m benchmarks.many_packages
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.wheels import make_wheel


def seconds_for(count: int, folder: Path) -> float:
    names = [f"package{number}" for number in range(count)]
    for name in names:
        make_wheel(folder / "wheels", name, "1.0")
    top = f'torch = false\npools = [{{ gpus = ["H100"] }}]\npython.packages = {json.dumps(names)}\n'
    solve = [sys.executable, "-m", "envlock", "solve", "--no-registry", "--wheelhouse=wheels"]
    times = []
    for _ in range(2):
        (folder / "env.lock.toml").write_text(top)
        started = time.perf_counter()
        subprocess.run(solve, cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return times[-1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (seconds_for(count, Path(scratch, str(count))) for count in (500, 5000))
    print(f"500 packages: {few:.2f} s; 5,000: {many:.2f} s; {many / few:.1f} times")
