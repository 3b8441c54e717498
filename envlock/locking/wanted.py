"""From what the file states to what the resolver is asked."""

# Some imports are deferred, so that a solve starts its resolver sooner.
# ruff: noqa: PLC0415

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.locking.extensions import sources_of
from envlock.locking.options import SolveOptions
from envlock.model.direct import is_direct, without_credentials
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, error, warning
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.packages.prebuilt import read_listings
from envlock.packages.sources.store import Sources
from envlock.packages.targets import InstallTarget
from envlock.packages.wanted import Places, Wanted
from envlock.project import Project
from envlock.requirements.metadata import read_metadata
from envlock.rules.packages.bundled import bundled_library
from envlock.solver.search import DEFAULT_PYTHON
from envlock.solver.wishes import platform_of


class Gathered(NamedTuple):
    """`extensions` are the names of those in `build.extensions`, in its order."""

    wanted: Wanted
    sources: Sources
    extensions: tuple[str, ...]
    findings: tuple[Finding, ...]


def gather(project: Project, previous: Lock | None, options: SolveOptions) -> Gathered:
    """Read the file's requirements, and pin each that names a path, a URL or a repository."""
    spec = options.applied_to(project.spec)
    stated = project.all_stated
    sources = sources_of(project, options.settings)
    python = spec.python.version or (previous and previous.python) or DEFAULT_PYTHON
    target = InstallTarget(python, platform_of(spec, project.hosts))
    places = Places(sources, kept_packages(previous, options), target)

    def by_name(text: str, *path: str | int) -> str | None:
        if is_direct(text):
            options.progress(f"reading {without_credentials(text)}")
        try:
            return places.by_name(text)
        except InputError as problem:
            raise project.document.invalid(path, str(problem), problem.fix) from None

    extensions = [
        by_name(text, "build", "extensions", n) or "" for n, text in enumerate(spec.build.extensions)
    ]
    own = [by_name(text, "python", "packages", n) for n, text in enumerate(spec.python.packages)]
    key = "requirements" if spec.python.requirements else "project"
    from_files = [by_name(text, "python", key) for text in project.stated.packages]
    requirements = tuple(filter(None, (*extensions, *own, *from_files)))
    for name in places.pinned.keys() & {"torch"}:
        fix = (
            "set torch.version instead; a wheel of your own can be served with --torch-index or --wheelhouse"
        )
        raise project.document.invalid(("python", "packages"), f"{name} cannot be given by URL or path", fix)

    to_compile = [text for text in spec.build.extensions if not is_direct(text)]
    for text in to_compile:
        _check_has_sdist(text, sources.indexes)
    wanted = Wanted(
        requirements=tuple(map(_without_suffix, requirements)),
        constraints=tuple(map(_without_suffix, (*stated.constraints, *options.constraints))),
        overrides=stated.overrides,
        from_source=(*map(requirement_name, to_compile), *stated.from_source),
        exclude_newer=spec.python.exclude_newer,
        direct=places.pinned,
        listed=read_listings(set(map(requirement_name, requirements)) - set(places.pinned), sources.indexes),
        own_project=_own_project(project),
    )
    names = tuple(dict.fromkeys(map(requirement_name, extensions)))
    return Gathered(
        wanted=wanted,
        sources=sources,
        extensions=names,
        findings=(*stated.remarks, *_overridden_libraries(wanted)),
    )


def _own_project(project: Project) -> dict[str, str | None]:
    """Return the name and version of `python.project`, if there is one and it has a name."""
    folder = project.spec.python.project
    if not folder:
        return {}
    metadata = read_metadata(project.folder / folder, folder)
    if not metadata.name:
        return {}
    return {metadata.name: metadata.version}


def kept_packages(previous: Lock | None, options: SolveOptions) -> Mapping[str, LockedPackage]:
    """Return the locked packages that are not free to move."""
    if previous is None:
        return {}
    locked = {**_from_first_release(previous), **previous.packages}
    freed_family = FAMILY if options.frees("torch") else ()
    return {name: pin for name, pin in locked.items() if not (options.frees(name) or name in freed_family)}


def _from_first_release(lock: Lock) -> dict[str, LockedPackage]:
    """Return the extensions of an unsealed lock as locked packages.

    The first release gave an extension no line among the packages.
    """
    return {
        source.name: LockedPackage(
            version=source.version or "0",
            index=source.index_name or "",
            file=source.file or source.name,
            sha256=source.sha256,
            url=None if source.file else source.source,
            commit=source.commit,
        )
        for source in lock.extensions.sources
    }


def _without_suffix(text: str) -> str:
    """Return the requirement without a CUDA suffix.

    The suffix of torch's family is the stack's, and PyPI's wheels do not carry it in their version.
    """
    return re.sub(r"\+cu[0-9]+", "", text) if requirement_name(text) in FAMILY else text


def _check_has_sdist(text: str, indexes: Indexes) -> None:
    from envlock.packages.releases import by_release

    name = requirement_name(text)
    specifier = text.partition(";")[0].removeprefix(name).rpartition("]")[2].strip()
    sdists = [file for file in indexes.files(name, indexes.home_of(name)) if not file.is_wheel]
    if not by_release(sdists, specifier.removeprefix("==") if "," not in specifier else specifier):
        fix = "check the name and version; a package that has only wheels belongs in python.packages"
        raise Refusal(error("extension-not-found", "code", f"no sdist satisfies {text}", fix))


def _overridden_libraries(wanted: Wanted) -> Iterator[Finding]:
    for name in filter(bundled_library, wanted.overridden):
        message = f"an override replaces the {name} that torch was built and tested with"
        yield warning("library-overridden", "libraries", message, "prove the image with `envlock validate`")
