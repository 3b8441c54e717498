"""Fetching locked apt packages by hash: from the base's archives, or else from their snapshots."""

# Loading an HTTP library takes a tenth of a warm solve, so it waits until a request is made.
# ruff: noqa: PLC0415

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from envlock.image.inputs.apt import DISTRO_ROOT
from envlock.model.build_inputs import AptPackage
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.facts import Facts
from envlock.model.tables.image import AptSnapshot
from envlock.system.downloads import cached
from envlock.system.replies import HttpError
from envlock.system.settings import Settings

if TYPE_CHECKING:
    from envlock.system.http import Http


def archive_roots(archives: Iterable[str], day: str | None, facts: Facts, settings: Settings) -> list[str]:
    """Return where to look for a package, in order: the archives, then their snapshots around the
    locked day.
    """
    if settings.apt_mirror:
        mirror = settings.apt_mirror.rstrip("/")
        moved = (re.sub(rf"^{DISTRO_ROOT}(?=(-security)?$)", lambda _: mirror, root) for root in archives)
        return list(dict.fromkeys((mirror, *moved)))

    live = list(archives)
    try:
        days = [date.fromisoformat(day or "") + timedelta(days) for days in (1, 0)]
    except (ValueError, OverflowError):
        return live

    snapshots = [place for root in live for place in _snapshots_of(root, facts)]
    return list(
        dict.fromkeys((*live, *(f"{place}/{on:%Y%m%d}T000000Z" for on in days for place in snapshots)))
    )


def _snapshots_of(root: str, facts: Facts) -> Iterator[str]:
    """Yield the snapshot services of an archive.

    A distro keeps its snapshots in the domain of its archive.
    """
    for row in facts.table(AptSnapshot):
        if found := re.fullmatch(rf"https?://[\w.-]+\.({row.owner}\.[a-z]+)/{row.archive}", root):
            yield f"https://snapshot.{found[1]}/{row.snapshot}"


def fetch_debs(packages: Sequence[AptPackage], roots: Iterable[str], settings: Settings) -> list[Path]:
    """Return each package's file, verified. `roots` is not read if the cache has them all."""
    found = [cached(package.sha256) for package in packages]
    places = [] if all(found) else list(roots)
    from envlock.system.http import Http

    http = Http(settings)
    return [path or _fetch(package, places, http) for package, path in zip(packages, found, strict=True)]


def _fetch(package: AptPackage, roots: Sequence[str], http: "Http") -> Path:
    failure: Refusal | HttpError | None = None
    for root in roots:
        try:
            return http.fetch(f"{root}/{quote(package.file)}", package.sha256, "image")
        except (Refusal, HttpError) as problem:
            if isinstance(problem, Refusal) or (problem.status != 404 and not failure):
                failure = problem

    if isinstance(failure, Refusal):
        raise failure
    raise SurroundingsError(
        f"cannot get {package.name} {package.version}: {failure or 'no archive or snapshot has it any more'}",
        "name a mirror that has it in ENVLOCK_APT_MIRROR, or run `envlock solve --upgrade image`",
    )
