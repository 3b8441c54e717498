"""The import lines in the team's code, read without running it."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from envlock.probe.code import statement
from envlock.project import Project
from envlock.system.selection.rule import TeamFiles

_NOT_THE_PRODUCT = {"test", "tests", "testing", "doc", "docs", "example", "examples"}
_TOOLING = {"setup.py", "conftest.py", "noxfile.py"}


class ImportLine(NamedTuple):
    """One name that a line imports from a module. With no `name`, it imports the module itself.

    `may_be_own` says that some file of the team has the module's name, and may be put on the path.
    """

    file: str
    line: int
    module: str
    name: str = ""
    may_be_own: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def statement(self) -> str:
        return statement(self.module, self.name)


# On a cluster, each host's report is judged by the same lines.
@lru_cache(maxsize=1)
def import_lines(project: Project) -> list[ImportLine]:
    """Return the lines that always run when a file of the team is imported, less those of its own modules."""
    spec = project.spec
    places = [*filter(None, [spec.python.project]), *(copy.from_ for copy in spec.image.copy)] or ["."]
    everything = _python_files(project, [*places, *spec.validate.code])

    if spec.validate.code:
        for number, place in enumerate(spec.validate.code):
            if not (project.folder / place).exists():
                fix = "give the path from the lock file's folder"
                raise project.document.invalid(("validate", "code", number), f"there is no {place}", fix)
        chosen = _python_files(project, spec.validate.code)
    else:
        chosen = {file: below for file, below in everything.items() if not _is_beside_the_product(below)}

    own_names = {Path(part).stem for below in everything.values() for part in below.parts}
    roots = [project.folder / place / folder for place in (".", *places) for folder in (".", "src")]
    lines = []
    for file in chosen:
        path = project.folder / file
        search_path = [*roots, *_folders_on_its_path(path, project.folder)]
        for number, module, name in _unguarded_imports(path):
            outermost = module.partition(".")[0]
            if not any(_has_module(folder, outermost) for folder in search_path):
                lines.append(ImportLine(file, number, module, name, outermost in own_names))
    return lines


def by_module(lines: Sequence[ImportLine]) -> dict[str, list[str]]:
    """Return the names that the lines import from each module, as the probe's plan has them."""
    names: dict[str, list[str]] = {}
    for line in lines:
        if line.name not in names.setdefault(line.module, []):
            names[line.module].append(line.name)
    return names


def _python_files(project: Project, places: Sequence[str]) -> dict[str, PurePosixPath]:
    """Return each Python file by its path from the lock file's folder, with its path below its place."""
    team = TeamFiles(project.path)
    found = {}
    for place in dict.fromkeys(places):
        if (project.folder / place).is_dir():
            names = {str(PurePosixPath(place, name)): name for name in team.of_copy(place).names}
        else:
            names = {str(PurePosixPath(place)): PurePosixPath(place).name}
        for file, name in names.items():
            if name.endswith(".py") and (project.folder / file).is_file():
                found[file] = PurePosixPath(name)
    return found


def _is_beside_the_product(path: PurePosixPath) -> bool:
    """Say whether a file is a test, documentation, an example or tooling."""
    if any(folder.lower() in _NOT_THE_PRODUCT or folder.startswith(".") for folder in path.parts[:-1]):
        return True
    return path.name in _TOOLING or path.name.startswith("test_") or path.name.endswith("_test.py")


def _folders_on_its_path(file: Path, home: Path) -> Iterator[Path]:
    """Yield the folders above a file that are no packages, since a script may be started in any of them."""
    for folder in file.parents:
        if not (folder / "__init__.py").exists():
            yield folder
        if folder == home:
            return


def _has_module(folder: Path, name: str) -> bool:
    # A folder with no __init__.py, such as wandb's logs, gives way to an installed package.
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()


def _unguarded_imports(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the line, the module and the name of each absolute import at a file's top level."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return

    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from ((alias.lineno, node.module, alias.name) for alias in node.names)
