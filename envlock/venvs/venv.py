"""A venv that envlock owns: making it, and knowing what it has put there."""

import json
import sys
import tempfile
from collections.abc import Collection, Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path

from uv import find_uv_bin

from envlock.image.render.pylock import pylock_for_this_machine
from envlock.model.assignments import assignments
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.identity import digest_of
from envlock.model.packages import canonical_name
from envlock.model.versions import Dotted
from envlock.packages.resolvers.uv_command import uv_variables
from envlock.system.files import write_atomically
from envlock.system.process import Ran, Variables, execute
from envlock.system.settings import Settings
from envlock.venvs.wheels import Fetched

# A key in pyvenv.cfg. Any other tool that makes the venv anew rewrites that file, and so takes it over.
_OWNER = "made-by"
# These say where Pythons are and how files are linked. Neither changes what is installed.
_KEPT = ("UV_PYTHON_", "UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON", "UV_LINK_MODE")


class Venv:
    def __init__(self, folder: Path, python: Dotted, settings: Settings) -> None:
        self.folder = folder.resolve()
        self.python = self.folder / "bin" / "python"
        self._version = python.series
        self._settings = settings
        self._record = self.folder / "envlock.json"

    def claim(self) -> None:
        """Make the venv, unless envlock has made it already. A folder that holds anything else is refused."""
        is_ours = self._config().get(_OWNER) == "envlock"
        if not is_ours and self.folder.exists() and not _is_empty_folder(self.folder):
            fix = "name another folder with --venv DIR, or delete this one yourself"
            raise InputError("envlock did not make this venv, and left it alone", fix, file=str(self.folder))
        if self.folder == Path(sys.prefix).resolve():
            fix = "install envlock elsewhere, for example with `uv tool install`"
            raise InputError(
                "envlock runs from this venv, and would remove itself", fix, file=str(self.folder)
            )

        has_python = self._config().get("version_info", "").split(".")[:2] == str(self._version).split(".")
        if not (has_python and self.python.exists()):
            self._create()

    def _config(self) -> dict[str, str]:
        path = self.folder / "pyvenv.cfg"
        if not path.is_file():
            return {}
        return assignments(path.read_text().replace(" = ", "=").splitlines())

    def _create(self) -> None:
        variables = {}
        if mirror := self._settings.python_mirror:
            variables["UV_PYTHON_INSTALL_MIRROR"] = (
                mirror if "://" in mirror else Path(mirror).resolve().as_uri()
            )

        wish = f"cpython@{self._version}"
        ran = self._uv("venv", "--clear", "--no-project", "--python", wish, self.folder, variables=variables)
        if ran.code:
            fix = "install that Python, or name a mirror of the standalone builds in ENVLOCK_PYTHON_MIRROR"
            raise SurroundingsError(f"uv cannot make a venv of Python {self._version}: {_said(ran)}", fix)

        with (self.folder / "pyvenv.cfg").open("a") as config:
            config.write(f"{_OWNER} = envlock\n")

    def _uv(self, *arguments: str | Path, variables: Variables | None = None) -> Ran:
        command = [find_uv_bin(), *map(str, arguments), "--no-config", "--no-progress", "--color=never"]
        environment = uv_variables(self._settings)
        environment = {name: value for name, value in environment.items() if not name.startswith(_KEPT)}
        return execute(command, env={**environment, **(variables or {})})

    def pip(self, action: str, *arguments: str | Path, variables: Variables | None = None) -> Ran:
        """Run `uv pip` on this venv. It asks no index: envlock has fetched and checked each file."""
        return self._uv("pip", action, "--offline", "--python", self.python, *arguments, variables=variables)

    def install(self, fetched: Fetched, *options: str | Path) -> None:
        if not fetched.wheels:
            return

        # Some makers add a label to a wheel's name that its metadata lacks. The hash has vouched for it.
        variables = {"UV_SKIP_WHEEL_FILENAME_CHECK": "1"}
        with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
            pylock = Path(scratch, "pylock.toml")
            pylock.write_text(pylock_for_this_machine(fetched.wheels, fetched.paths))
            ran = self.pip("install", "--no-deps", "--reinstall", "-r", pylock, *options, variables=variables)
        if ran.code:
            raise SurroundingsError(f"uv cannot install the packages: {_said(ran)}")

    def uninstall(self, names: Collection[str]) -> None:
        if not names:
            return
        ran = self.pip("uninstall", *sorted(names))
        if ran.code:
            raise SurroundingsError(f"uv cannot remove packages from {self.folder}: {_said(ran)}")

    def distributions(self) -> dict[str, Distribution]:
        site = self.folder / "lib" / f"python{self._version}" / "site-packages"
        found = distributions(path=[str(site)])
        return {canonical_name(each.name): each for each in found if each.read_text("METADATA")}

    def sharing_files_with(self, names: Collection[str]) -> set[str]:
        """Return the packages that own a file which one of these packages owns too."""
        if not names:
            return set()
        files = {name: set(each.files or ()) for name, each in self.distributions().items()}
        theirs = {path for name in names for path in files[name]}
        return {name for name, own in files.items() if own & theirs}

    def origins(self) -> dict[str, str]:
        """Return what each package was made from, of those that are still as `remember` saw them."""
        try:
            recorded = json.loads(self._record.read_text())
        except (OSError, ValueError):
            return {}
        present = self._fingerprints()
        return {name: origin for name, (origin, seen) in recorded.items() if present.get(name) == seen}

    def remember(self, origins: Mapping[str, str]) -> None:
        self._write_record({**self.origins(), **origins})

    def forget(self, names: Collection[str]) -> None:
        """Mark packages as not installed, so that the next sync takes up an interrupted one."""
        self._write_record({name: origin for name, origin in self.origins().items() if name not in names})

    def _write_record(self, origins: Mapping[str, str]) -> None:
        present = self._fingerprints()
        recorded = {name: (origin, present[name]) for name, origin in origins.items() if name in present}
        write_atomically(self._record, json.dumps(recorded))

    def _fingerprints(self) -> dict[str, str]:
        """Hash each package's list of files, which changes if someone installs another build over it."""
        return {
            name: digest_of(each.read_text("RECORD") or "") for name, each in self.distributions().items()
        }


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _said(ran: Ran) -> str:
    return " ".join(ran.err.split())[-500:]
