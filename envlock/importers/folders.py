"""Choose the files to read in a project's folder."""

from pathlib import Path
from typing import NamedTuple

# From each of these two groups, the first file that is there is read.
_RECIPES = ("Dockerfile", "Containerfile", "cog.yaml")
_PACKAGE_LISTS = (
    "uv.lock",
    "pixi.toml",
    "requirements.txt",
    "environment.yml",
    "environment.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
)
# These may be for another purpose, such as the docs or a server. One is read only if there is nothing else.
_ELSEWHERE = (
    "requirements/requirements.txt",
    "requirements/base.txt",
    "requirement*.txt",
    "requirement*.in",
    "requirements/*.txt",
    "env*.y*ml",
    "conda*.y*ml",
    "pixi.lock",
    "[Dd]ocker*/*[Dd]ockerfile*",
    "*[Dd]ockerfile*",
    ".devcontainer/Dockerfile",
)
UNREADABLE = ("Pipfile", "Pipfile.lock", "conda-lock.yml", "pylock.toml")
_READ_WITH_THE_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")


class ProjectFiles(NamedTuple):
    """`passed_over` are the other files that list packages."""

    chosen: list[Path]
    passed_over: list[Path]


def project_files(folder: Path) -> ProjectFiles:
    recipes = _files(folder, _RECIPES)
    package_lists = _files(folder, _PACKAGE_LISTS)
    unreadable = _files(folder, UNREADABLE)
    elsewhere = [path for path in _files(folder, _ELSEWHERE) if path not in unreadable]

    chosen = [*recipes[:1], *package_lists[:1]] or elsewhere[:1]
    found = dict.fromkeys([*recipes, *package_lists, *elsewhere, *unreadable])
    others = [path for path in found if path not in chosen and path.name not in _READ_WITH_THE_PROJECT]
    return ProjectFiles(chosen, others)


def holds_code(folder: Path) -> bool:
    """Return whether a folder holds Python code, and so is no folder of hosts' snapshots."""
    return any(next(folder.glob(pattern), None) for pattern in ("*.py", "*/*.py", "*.ipynb"))


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    found = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return [path for path in found if path.is_file() and path.suffix != ".dockerignore"]
