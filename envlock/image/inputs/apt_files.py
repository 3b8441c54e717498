"""Fetch locked apt packages by hash: from the base's archives, or else from their snapshots."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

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

_DISTRO_ARCHIVE = rf"^{DISTRO_ROOT}(?=(-security)?$)"


def archive_roots(
    archives: Iterable[str], days: Sequence[str], facts: Facts, settings: Settings
) -> list[str]:
    """Return where to look for a package, in order.

    The distro's archives or their mirror come first, since they have most packages. Other archives follow,
    and last the snapshots around the locked days, which alone keep superseded versions.
    """
    own = sorted(archives, key=lambda root: not re.match(_DISTRO_ARCHIVE, root))
    live = own
    if settings.apt_mirror:
        mirror = settings.apt_mirror.rstrip("/")
        live = [mirror, *(re.sub(_DISTRO_ARCHIVE, lambda _: mirror, root) for root in own)]

    services = [service for root in own for service in _snapshots_of(root, facts)]
    snapshots = [
        f"{service}/{on:%Y%m%d}T000000Z" for day in days for on in _days_around(day) for service in services
    ]
    return list(dict.fromkeys((*live, *snapshots)))


def _days_around(day: str) -> list[date]:
    try:
        return [date.fromisoformat(day) + timedelta(days) for days in (1, 0)]
    except (ValueError, OverflowError):
        return []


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
    from envlock.system.http import Http  # noqa: PLC0415  (requests is heavy, and `solve` seldom needs it)

    http = Http(settings)
    silent: dict[str, HttpError] = {}
    return [
        path or _fetch(package, places, http, silent) for package, path in zip(packages, found, strict=True)
    ]


def _fetch(package: AptPackage, roots: Sequence[str], http: "Http", silent: dict[str, HttpError]) -> Path:
    """Download from the first root that has the package.

    `silent` gathers the hosts that gave no answer, so that the next package does not wait for them again.
    """
    failure: Refusal | HttpError | None = None
    for root in roots:
        host = urlsplit(root).netloc
        if host in silent:
            failure = failure or silent[host]
            continue
        try:
            return http.fetch(f"{root}/{quote(package.file)}", package.sha256, "image")
        except Refusal as wrong_hash:
            failure = wrong_hash
        except HttpError as problem:
            if problem.status is None:
                silent[host] = problem
            if problem.status != 404:
                failure = failure or problem

    if isinstance(failure, Refusal):
        raise failure
    raise SurroundingsError(
        f"cannot get {package.name} {package.version}: {failure or 'no archive or snapshot has it any more'}",
        "name a mirror that has it in ENVLOCK_APT_MIRROR, or run `envlock solve --upgrade image`",
    )
