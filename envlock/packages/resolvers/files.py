"""From requirements to one hashed file a package, for any target."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.errors import InputError, suggest
from envlock.model.packages import LockedPackage
from envlock.packages.index.client import Indexes, changed_hash
from envlock.packages.index.pages import IndexFile
from envlock.packages.resolvers.pip_tools import resolve_with_pip_tools
from envlock.packages.resolvers.resolution import Request, Resolution, Resolved, Unresolvable
from envlock.packages.resolvers.sdists import best_sdist
from envlock.packages.resolvers.uv import resolve_with_uv
from envlock.packages.sources.direct import Pinned
from envlock.packages.targets import InstallTarget
from envlock.system.parallel import in_parallel

RESOLVERS = ("uv", "pip-tools")


class Chosen(NamedTuple):
    """A file as the lock names it, and where it was found."""

    locked: LockedPackage
    file: IndexFile


def run(request: Request, indexes: Indexes, resolver: str = "uv") -> Resolution:
    if resolver not in RESOLVERS:
        raise InputError(f"{resolver!r} is not a resolver", suggest(resolver, RESOLVERS))
    if not request.requirements:
        return Resolution({})
    if resolver == "pip-tools":
        return resolve_with_pip_tools(request, indexes)
    return resolve_with_uv(request, indexes)


def choose_files(
    resolution: Resolution,
    request: Request,
    indexes: Indexes,
    previous: Mapping[str, LockedPackage],
    direct: Mapping[str, Pinned] = EMPTY,
) -> dict[str, Chosen]:
    """Return one hashed file for each package. A file in `previous` stays, and must have the same hash."""

    def choose(name: str) -> Chosen:
        release = resolution.packages[name]
        if name in direct:
            return _direct(direct[name], release, request.target)
        return _choose(name, release, request, indexes, previous.get(name))

    names = sorted(resolution.packages)
    all_hashed = all(file.sha256 for release in resolution.packages.values() for file in release.files)
    return {name: choose(name) for name in names} if all_hashed else in_parallel(choose, names)


def check_installable(package: LockedPackage, target: InstallTarget) -> None:
    if package.is_wheel and target.rank(package.file) is None:
        raise Unresolvable(f"{package.file} is not for {target}")


def _direct(pinned: Pinned, release: Resolved, target: InstallTarget) -> Chosen:
    locked = pinned.locked._replace(via=release.via)
    check_installable(locked, target)
    return Chosen(locked, IndexFile(locked.file, str(pinned.wheel or ""), locked.sha256))


def _choose(
    name: str, release: Resolved, request: Request, indexes: Indexes, old: LockedPackage | None
) -> Chosen:
    target = request.target
    # Of a release's files, those with a stated hash come first. If none has one, the lock is refused later.
    stated = tuple(file for file in release.files if file.sha256 in request.hashes.get(name, ()))
    if target.best(stated) or best_sdist(stated):
        release = release._replace(files=stated)

    kept = [file for file in release.files if old and file.name == old.file]
    wheel = None if name in request.from_source else target.best(kept) or target.best(release.files)
    file = wheel or best_sdist(kept) or best_sdist(release.files)
    if file is None:
        raise Unresolvable(f"{name} {release.version} has no wheel for {target}")

    stays = old if old and old.file == file.name else None
    if stays and not file.sha256 and "://" in file.url and file.size in (None, stays.size):
        # It was downloaded when it was locked, and the build holds it to that hash.
        file = file._replace(sha256=stays.sha256)

    file = indexes.with_hash(file)
    assert file.sha256
    locked = LockedPackage(
        version=release.version,
        index=file.home or release.index,
        file=file.name,
        sha256=file.sha256,
        size=file.size,
    )
    if stays:
        if stays.sha256 != file.sha256:
            raise changed_hash(name, stays, file.sha256)
        # A mirror may not give sizes, and a wheelhouse does not know where its wheels came from.
        locked = locked._replace(size=stays.size)
        if indexes.wheelhouse is not None:
            locked = locked._replace(index=stays.index)
    return Chosen(locked._replace(via=release.via), file)
