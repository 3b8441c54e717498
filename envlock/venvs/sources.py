"""Build the lock's sources into a venv, with their locked build tools."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from envlock.image.build.secrets import site_secrets
from envlock.model.direct import source_kind
from envlock.model.extensions import Extension
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.spec import Spec
from envlock.packages.index.releases import newest_wheel
from envlock.packages.sources.store import Sources
from envlock.venvs.machine import Machine, wheel_for
from envlock.venvs.venv import Venv
from envlock.venvs.wheels import fetch_wheels

# A copy of a source has no .git from which these tools could read its version.
_PRETEND = ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS")
_LINES_OF_A_FAILURE = 20


def has_nvcc() -> bool:
    """Say whether a build finds nvcc, by looking where torch does."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return bool(shutil.which("nvcc")) or Path(home, "bin/nvcc").exists()


class SourceBuilder(NamedTuple):
    venv: Venv
    machine: Machine
    spec: Spec
    lock: Lock
    sources: Sources

    def is_own(self, source: Extension) -> bool:
        """Say whether a source is one of the team's own folders."""
        return source_kind(source.source) == "path" and (self.sources.folder / source.source).is_dir()

    def install(self, source: Extension, *, editable: bool) -> str | None:
        """Build and install a source. If that fails, return the end of what the build printed."""
        # build.env is written for the image's platform, and often forces a build for CUDA.
        build_env = self.spec.build.env if self.machine.is_of(self.lock.platform) else {}
        secrets = site_secrets({}, self.sources.indexes.settings, build_env)

        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            # The tools stay outside the venv, which is to hold only the lock.
            tools = Path(scratch, "tools")
            self.venv.install(fetch_wheels(self._tools_of(source), self.sources), "--target", tools)
            variables = {**self._variables(source, tools), **build_env, **secrets.build_env}

            what: list[str | Path]
            if editable:
                what = ["--editable", (self.sources.folder / source.source).resolve()]
            else:
                what = [Path(scratch, "source")]
                # The team's own folders go in as they are today.
                wanted = source._replace(sha256="") if self.is_own(source) else source
                self.sources.place(wanted, Path(scratch, "source"))
                if source.version:
                    variables |= dict.fromkeys(_PRETEND, source.version)

            options = ("--no-deps", "--no-build-isolation", "--no-sources", "--reinstall", "--no-cache")
            ran = self.venv.pip("install", *options, *what, variables=variables)

        if ran.code:
            return secrets.hide("\n".join(ran.err.rstrip().splitlines()[-_LINES_OF_A_FAILURE:]))
        return None

    def _tools_of(self, source: Extension) -> dict[str, LockedPackage]:
        indexes = self.sources.indexes
        tools = {}
        for name, locked in self.lock.extensions.tools_of(source).items():
            if wheel := wheel_for(self.machine, name, locked, indexes):
                tools[name] = wheel

        # hatchling needs this only for an editable install, so the lock, which is for an image, lacks it.
        if "hatchling" in tools and self.is_own(source):
            file = indexes.with_hash(newest_wheel("editables", indexes, self.lock.python, self.lock.platform))
            index = indexes.home_of("editables")
            tools.setdefault("editables", LockedPackage(file.version, index, file.name, file.sha256 or ""))
        return tools

    def _variables(self, source: Extension, tools: Path) -> dict[str, str]:
        path = [str(tools / "bin"), str(self.venv.python.parent), os.environ.get("PATH", "")]
        variables = {"PYTHONPATH": str(tools), "PATH": os.pathsep.join(path)}
        if source.language == "cuda" and self.lock.arch_list:
            variables["TORCH_CUDA_ARCH_LIST"] = os.environ.get("TORCH_CUDA_ARCH_LIST", self.lock.arch_list)
        return variables
