"""What the scenarios share: the log, commands, turns on the GPU, and the one image that most start from."""

import argparse
import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from envlock.containers.gpu_access import routes
from envlock.system.settings import load_settings

ROOT = Path(__file__).resolve().parents[2]


class Ran(NamedTuple):
    code: int
    out: str
    err: str
    seconds: float

    def expect(self, *texts: str) -> "Ran":
        for text in texts:
            assert text in self.out + self.err, f"the output lacks {text!r}"
        return self


class Bench:
    def __init__(self, args: argparse.Namespace, index_url: str) -> None:
        self.args = args
        self._started = time.monotonic()
        self._work = Path(tempfile.mkdtemp(prefix="envlock-gpu-"))
        self._writing, self._building = threading.Lock(), threading.Lock()
        self._plain: Project | Exception | None = None
        self._env = {
            **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
            "ENVLOCK_INDEX_URL": index_url,
            "ENVLOCK_CACHE_DIR": str(self._work / "cache"),
            "UV_CACHE_DIR": str(self._work / "uv-cache"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        }
        args.out.mkdir(parents=True, exist_ok=True)
        for name in ("gpu.log", "summary.txt"):
            (args.out / name).write_text("")
        query = self.run("nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader")
        self.gpu, self.driver, self.capability = query.out.splitlines()[0].split(", ")

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def log(self, text: str, file: str = "gpu.log") -> None:
        with self._writing, (self.args.out / file).open("a") as stream:
            stream.write(text.rstrip() + "\n" * (2 if file == "gpu.log" else 1))

    def conclude(self, line: str) -> None:
        print(line, flush=True)
        self.log(line)
        self.log(line, "summary.txt")

    def run(self, *command: object, folder: Path | None = None, code: int | None = 0) -> Ran:
        """Run and log a command, which must end with `code` unless that is None."""
        argv, started = list(map(str, command)), self.elapsed
        program = [sys.executable, "-m", "envlock"] if argv[0] == "envlock" else argv[:1]
        with subprocess.Popen(
            [*program, *argv[1:]], cwd=folder, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            try:
                out, err = process.communicate(timeout=max(self.args.limit - started, 0))
            except subprocess.TimeoutExpired:
                process.terminate()
                out, err = process.communicate()
        ran = Ran(
            process.returncode,
            out.decode(errors="replace"),
            err.decode(errors="replace"),
            self.elapsed - started,
        )
        heading = f"[{started:5.1f} s] {folder.name if folder else ''}$ {shlex.join(argv)}"
        self.log(f"{heading}\n{ran.err}{ran.out}[exit {ran.code} after {ran.seconds:.1f} s]")
        said = (ran.out.strip() or ran.err.strip())[-400:]
        assert code in (None, ran.code), f"`{shlex.join(argv[:3])}` gave exit {ran.code}, not {code}: {said}"
        return ran

    @contextmanager
    def turn(self, *, alone: bool = False) -> Iterator[None]:
        """On the GPU. Whatever is timed has it alone."""
        with (self._work / "gpu.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield

    def project(self, name: str, tables: str = "", base: str | None = None) -> "Project":
        """A new, unsolved project for this host."""
        project = self.empty(name)
        project.file.write_text(
            f'name = "{name.replace("_", "-")}"\n\n'
            f'[[pools]]\nname = "here"\ngpus = ["{self.gpu}"]\ndriver = "{self.driver}"\n\n'
            f'[python]\npackages = ["numpy"]\n\n[image]\nbase = "{base or self.args.base}"\n\n{tables}\n'
        )
        self._pin_torch(project)
        return project

    def _pin_torch(self, project: "Project") -> None:
        project.set("torch", "version", next(self.args.wheelhouse.glob("torch-*.whl")).name.split("-")[1])
        project.set("torch", "source", "pypi")

    def empty(self, name: str) -> "Project":
        (self._work / name).mkdir()
        return Project(self, self._work / name)

    def plain(self, name: str) -> "Project":
        """A copy of the project that was solved and built once. Later builds find torch's layer cached."""
        with self._building:
            if self._plain is None:
                try:
                    self._plain = self._first_build()
                except Exception as problem:
                    self._plain = problem
        if isinstance(self._plain, Exception):
            raise RuntimeError(f"there is no image to start from: {self._plain}")
        return Project(self, shutil.copytree(self._plain.folder, self._work / name))

    def _first_build(self) -> "Project":
        project = self.empty("first")
        project.envlock("init", "--gpu", self.gpu, "--driver", self.driver)
        project.set("image", "base", self.args.base)
        project.set("python", "packages", ["numpy"])
        self._pin_torch(project)
        project.solve()
        project.build()
        project.envlock("render")
        return project


class Project(NamedTuple):
    bench: Bench
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "env.lock.toml"

    @property
    def image(self) -> str:
        """The image of the last build."""
        newest = max((self.folder / ".envlock" / "builds").iterdir(), key=lambda path: path.stat().st_mtime)
        return json.loads(newest.read_text())["tag"]

    def envlock(self, *args: object, code: int | None = 0) -> Ran:
        return self.bench.run("envlock", *args, folder=self.folder, code=code)

    def set(self, table: str, key: str, value: object) -> None:
        import tomlkit

        document = tomlkit.parse(self.file.read_text())
        document.setdefault(table, tomlkit.table())[key] = value
        self.file.write_text(tomlkit.dumps(document))

    def solve(self, code: int = 0) -> Ran:
        return self.envlock("solve", "--no-registry", code=code)

    def build(self, code: int = 0) -> Ran:
        return self.envlock("build", "--network", "host", code=code)

    def validate(self, *flags: object, code: int | None = 0) -> Ran:
        with self.bench.turn():
            return self.envlock("validate", *flags, code=code)

    def container(self, access: str, *options: str) -> tuple[str, ...]:
        """The engine's command that starts the image with the GPU, by the route that a validation took."""
        route = next(routes("docker", load_settings(gpu_access=access), {}))
        return "docker", "run", "--rm", "--pull=never", "--network=none", *route.options, *options, self.image

    def record_of(self, ran: Ran) -> dict:
        """The record that a validation stored."""
        stored = re.search(r"(?m)^stored: (\S+)", ran.out)
        assert stored, "no record was stored"
        return json.loads((self.folder / stored[1]).read_text())

    def derive(self, steps: str) -> str:
        """An image made from this project's by hand, as happens in the field. Its context is `by-hand/`."""
        context, tag = self.folder / "by-hand", f"by-hand:{self.folder.name}"
        context.mkdir(exist_ok=True)
        (context / "Dockerfile").write_text(f"FROM {self.image}\nUSER 0\n{steps}\nUSER 10001\n")
        self.bench.run("docker", "build", "--quiet", "--network", "none", "--tag", tag, context)
        return tag
