"""How the commands that read rollback points scale with their number.

    python benchmarks/points.py [SMALL]

Times whole processes on SMALL points (default 100) and on ten times as many, in turn, and prints the least
CPU time of five runs, which a busy machine disturbs less than the clock. Each point holds a lock of 100
packages and its requirements.
"""

import os
import sys
import tempfile
from pathlib import Path

from envlock.history.saving import bare_point, points_of
from envlock.history.states import State
from envlock.model.packages import LockedPackage
from envlock.model.points import lines_of
from envlock.project.judging import open_locked
from envlock.workflows.solve import solve

TOP = '[[pools]]\ngpus = ["A100"]\ndriver = "535"\n'
COMMANDS = (["history"], ["record", "new"], ["rollback", "p1", "--dry-run"], ["diff", "p1"])


def project_with(folder: Path, points: int) -> Path:
    file = folder / "env.lock.toml"
    folder.mkdir()
    file.write_text(TOP)
    solve(file, stack_only=True)
    project = open_locked(file)
    packages = {
        f"p{n}": LockedPackage("1.0", "pypi", f"p{n}-1.0-py3-none-any.whl", f"{n:064}") for n in range(100)
    }
    document = project.document.with_lock(project.lock._replace(packages=packages))
    file.write_text(document.text)
    requirements = "".join(
        f"{name}==1.0 \\\n    --hash=sha256:{each.sha256}\n" for name, each in packages.items()
    )
    point = bare_point(file, "p", "named", State(document.text))
    for number in range(1, points + 1):
        rendered = {"requirements.txt": lines_of(requirements)}
        points_of(file).store.add(point._replace(number=number, name=f"p{number}", rendered=rendered))
    return file


def cost(command: list[str], file: Path) -> tuple[float, float]:
    """CPU milliseconds and peak MiB."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    arguments = [sys.executable, "-m", "envlock", *command, "-f", str(file)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, arguments, os.environ, file_actions=quiet), 0)
    if status:
        sys.exit(f"envlock {' '.join(command)} failed")
    return (usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024


def main() -> None:
    small = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as scratch:
        files = [project_with(Path(scratch, str(points)), points) for points in (small, small * 10)]
        print(
            f"| command | {small} points | {small * 10} points | ratio | peak memory |\n" + "| --- " * 5 + "|"
        )
        for command in COMMANDS:
            runs = [[cost(command, file) for file in files] for _ in range(5)]
            (few, _), (many, memory) = (min(side) for side in zip(*runs, strict=True))
            figures = f"{few:.0f} ms | {many:.0f} ms | {many / few:.1f}x | {memory:.0f} MiB"
            print(f"| `{' '.join(command)}` | {figures} |")


if __name__ == "__main__":
    main()
