"""Read calls of apt and apt-get."""

import re

from envlock.importers.conda import python_clue
from envlock.importers.programs.call import Call
from envlock.importers.reading import INFERRED, Clue

_PYTHON = re.compile(r"python3(?:\.[0-9]+|-pip|-venv)?")
_HOUSEKEEPING = {"update", "clean", "autoclean", "autoremove"}


def read_apt(call: Call, words: list[str]) -> None:
    if "install" not in words:
        if _HOUSEKEEPING.isdisjoint(words):
            call.other_work.append("apt-get")
        return

    for name in words[words.index("install") + 1 :]:
        if _PYTHON.fullmatch(name):
            _note_python(call, name)
        elif not name.startswith("-") and "::" not in name:
            call.scope.reading.apt.setdefault(name, Clue(name, call.origin))


def _note_python(call: Call, name: str) -> None:
    """Note the Python that apt installs. One that is named by version beats the distro's own."""
    clues = call.scope.reading.clues
    distros = str(call.scope.distro_python)
    has_version = "." in name

    known = clues.get("python")
    is_only_the_distros = known and known.value == distros and known.weight == INFERRED
    if known is None or (has_version and is_only_the_distros):
        clues.update(python_clue(name if has_version else distros, call.origin, "from apt", INFERRED))
