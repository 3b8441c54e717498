"""Work out which apt packages a stage needs, and whether it needs a standalone Python."""

from collections.abc import Iterable
from typing import NamedTuple

from envlock.image.base.config import is_stock
from envlock.image.base.contents import BaseContents
from envlock.model.bases import Base
from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import error
from envlock.model.versions import Dotted

COMPILER = {"cc": "gcc", "c++": "g++", "libc-headers": "libc6-dev"}


class Wishes(NamedTuple):
    """`compiles` asks for C and C++ compilers and Python's headers. `standalone` rules out other Pythons.

    `added` are the apt packages that `solve` found to be needed.
    """

    python: Dotted
    apt: tuple[str, ...]
    compiles: bool
    standalone: bool = False
    added: tuple[str, ...] = ()


class Needs(NamedTuple):
    standalone: bool
    apt: tuple[str, ...]


def presumed_contents(base: Base) -> BaseContents:
    """Return what a base is presumed to hold.

    That is exact for NVIDIA's own images, and a guess for others.
    """
    has_apt = (base.distro or "debian").startswith(("ubuntu", "debian"))
    marks: tuple[str, ...] = ("apt",) if has_apt else ()
    if base.variant == "devel":
        marks += tuple(COMPILER)
    pythons = (base.python,) if base.python else ()
    archives = ("nvidia",) if is_stock(base) and has_apt else ()
    return BaseContents(distro=base.distro, pythons=pythons, headers=pythons, marks=marks, archives=archives)


def needs_of(base: Base, contents: BaseContents, wishes: Wishes, facts: Facts, *, stock: bool) -> Needs:
    apt = _absent((*wishes.apt, *wishes.added), contents)
    if wishes.compiles:
        apt |= {package for mark, package in COMPILER.items() if mark not in contents.marks}
    if apt and not _can_install(apt, contents):
        message = f"{base.image} lacks {', '.join(sorted(apt))}, and has no apt that can add that"
        fix = "use an Ubuntu or Debian base, or a base of your own that holds it"
        raise Refusal(error("apt-unavailable", "image", message, fix))
    for_python = None if wishes.standalone else _python_packages(contents, wishes, facts, stock)
    if for_python is None or (for_python and not _can_install(for_python, contents)):
        return Needs(True, tuple(sorted(apt)))
    return Needs(False, tuple(sorted(apt | for_python)))


def _python_packages(contents: BaseContents, wishes: Wishes, facts: Facts, stock: bool) -> set[str] | None:
    """Return the apt packages that complete the image's own Python; None if only a standalone one will do."""
    series = wishes.python.series
    package = f"python{series}"
    headers = {f"libpython{series}-dev"} if wishes.compiles else set()
    for found in contents.pythons:
        if found.starts_with(wishes.python):
            if found in contents.headers or not headers:
                return set()
            return None if _absent([package], contents) else headers

    distro = facts.distros.get(contents.distro or "")
    if distro is None or distro.python != wishes.python:
        return None
    # On NVIDIA's images a standalone build is the default, since it can be locked with no engine or archive.
    asked = any(name.partition("=")[0] in ("python3", package) for name in wishes.apt)
    return {package, *headers} if asked or not stock else None


def _absent(requests: Iterable[str], contents: BaseContents) -> set[str]:
    return set(requests) - {form for p in contents.packages for form in (p.name, f"{p.name}={p.version}")}


def _can_install(requests: set[str], contents: BaseContents) -> bool:
    """Say whether apt can add these packages to the image.

    Not where dpkg lists a package whose files were stripped from the image: apt would do nothing.
    """
    return "apt" in contents.marks and _absent(requests, contents) == requests
