"""Turn all that the file states about packages into the resolver's input."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.locking.direct_requirements import DirectRequirements
from envlock.locking.extensions import sources_of
from envlock.locking.options import SolveOptions
from envlock.locking.package_job import Wanted
from envlock.model.direct import is_direct
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, error, warning
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.packages.index.named import check_named_indexes, only_from_their_pages
from envlock.packages.index.releases import by_release
from envlock.packages.prebuilt import read_listings
from envlock.packages.sources.store import Sources
from envlock.packages.targets import InstallTarget
from envlock.project import Project
from envlock.project.stated import read_all_stated, read_stated
from envlock.requirements.metadata import read_metadata
from envlock.requirements.terms import hashes_by_name, latest_upload
from envlock.rules.packages.bundled import bundled_library
from envlock.solver.search import DEFAULT_PYTHON
from envlock.solver.wishes import platform_of


class Gathered(NamedTuple):
    """The resolver's input, and the store of the sources that were fetched for it.

    `extensions` are the names of the packages in `build.extensions`, in its order.
    """

    wanted: Wanted
    sources: Sources
    extensions: tuple[str, ...]
    findings: tuple[Finding, ...]


def gather_requirements(project: Project, previous: Lock | None, options: SolveOptions) -> Gathered:
    """Collect the requirements, and pin each one that names a path, a URL or a repository."""
    spec = options.applied_to(project.spec)
    stated = read_all_stated(project)
    if unsupported := [remark for remark in stated.remarks if remark.severity == "error"]:
        raise Refusal(*unsupported)

    sources = sources_of(project, options.settings)
    about_indexes = check_named_indexes(stated.indexes, sources.indexes)

    # No Python is chosen yet, so the markers of direct requirements are read for the likeliest one.
    python = spec.python.version or (previous and previous.python) or DEFAULT_PYTHON
    target = InstallTarget(python, platform_of(spec, project.hosts))
    direct = DirectRequirements(sources, kept_packages(previous, options), target)
    extensions, packages = _name_requirements(project, direct, options)
    requirements = (*extensions, *packages)

    to_compile = [text for text in spec.build.extensions if not is_direct(text)]
    for text in to_compile:
        _check_has_sdist(text, sources.indexes)

    from_an_index = set(map(requirement_name, requirements)) - set(direct.pinned)
    wanted = Wanted(
        requirements=tuple(map(_without_cuda_suffix, requirements)),
        constraints=tuple(map(_without_cuda_suffix, (*stated.constraints, *options.constraints))),
        overrides=stated.overrides,
        from_source=(*map(requirement_name, to_compile), *stated.from_source),
        wheels_only=stated.wheels_only,
        exclude_newer=spec.python.exclude_newer or latest_upload(stated),
        uv_options=stated.uv_options,
        hashes=hashes_by_name(stated),
        direct=direct.pinned,
        listed=only_from_their_pages(read_listings(from_an_index, sources.indexes), stated.indexes),
        own_project=_own_project(project),
    )
    return Gathered(
        wanted=wanted,
        sources=sources,
        extensions=tuple(dict.fromkeys(map(requirement_name, extensions))),
        findings=(*stated.remarks, *about_indexes, *_overridden_libraries(wanted)),
    )


def kept_packages(previous: Lock | None, options: SolveOptions) -> Mapping[str, LockedPackage]:
    """Return the locked packages that are not free to move."""
    if previous is None:
        return {}

    def is_free(name: str) -> bool:
        return options.frees(name) or (name in FAMILY and options.frees("torch"))

    locked = {**_extensions_of_unsealed_lock(previous), **previous.packages}
    return {name: package for name, package in locked.items() if not is_free(name)}


def _name_requirements(
    project: Project, direct: DirectRequirements, options: SolveOptions
) -> tuple[list[str], list[str]]:
    """Return the extensions and the other requirements, with each path or URL replaced by a name."""
    spec = project.spec

    def by_name(text: str, *key: str | int) -> str | None:
        if is_direct(text):
            options.progress(f"reading {without_credentials(text)}")
        try:
            return direct.by_name(text)
        except InputError as problem:
            raise project.document.invalid(key, str(problem), problem.fix) from None

    extensions = [by_name(text, "build", "extensions", n) for n, text in enumerate(spec.build.extensions)]
    packages = [by_name(text, "python", "packages", n) for n, text in enumerate(spec.python.packages)]
    files_key = "requirements" if spec.python.requirements else "project"
    packages += [by_name(text, "python", files_key) for text in read_stated(project).packages]

    if "torch" in direct.pinned:
        fix = (
            "set torch.version instead; a wheel of your own can be served with --torch-index or --wheelhouse"
        )
        raise project.document.invalid(("python", "packages"), "torch cannot be given by URL or path", fix)
    return list(filter(None, extensions)), list(filter(None, packages))


def _own_project(project: Project) -> dict[str, str | None]:
    """Return the name and version of `python.project`, if there is one and it has a name."""
    folder = project.spec.python.project
    if not folder:
        return {}
    metadata = read_metadata(project.folder / folder, folder)
    if not metadata.name:
        return {}
    return {metadata.name: metadata.version}


def _extensions_of_unsealed_lock(lock: Lock) -> dict[str, LockedPackage]:
    """Return a lock's extensions as packages. An unsealed lock does not list them among its packages."""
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


def _without_cuda_suffix(requirement: str) -> str:
    """Drop `+cu128` and the like from a requirement of torch's family.

    The stack decides the suffix, and PyPI's wheels do not carry it in their versions.
    """
    if requirement_name(requirement) in FAMILY:
        return re.sub(r"\+cu[0-9]+", "", requirement)
    return requirement


def _check_has_sdist(requirement: str, indexes: Indexes) -> None:
    name = requirement_name(requirement)
    without_marker = requirement.partition(";")[0]
    specifier = without_marker.removeprefix(name).rpartition("]")[2].strip()
    if "," not in specifier:
        # A bare version is exact, and so admits a pre-release or a yanked file.
        specifier = specifier.removeprefix("==")

    sdists = [file for file in indexes.files(name, indexes.home_of(name)) if not file.is_wheel]
    if not by_release(sdists, specifier):
        fix = "check the name and version; a package that has only wheels belongs in python.packages"
        raise Refusal(error("extension-not-found", "code", f"no sdist satisfies {requirement}", fix))


def _overridden_libraries(wanted: Wanted) -> Iterator[Finding]:
    for name in filter(bundled_library, wanted.overridden):
        message = f"an override replaces the {name} that torch was built and tested with"
        yield warning("library-overridden", "libraries", message, "prove the image with `envlock validate`")
