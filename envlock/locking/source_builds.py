"""The packages of a solve that are built from source: what each needs, and whether it can be built."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.locking.gather_requirements import Gathered
from envlock.model.errors import InputError, Refusal
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, error
from envlock.model.tables.image import SourceBuild
from envlock.packages.resolvers.files import Chosen
from envlock.packages.sources.store import SourceFacts, read_archive
from envlock.project import Project
from envlock.requirements.metadata import is_installable
from envlock.system.parallel import in_parallel


class Source(NamedTuple):
    extension: Extension
    facts: SourceFacts


def read_sources(files: Mapping[str, Chosen], gathered: Gathered, project: Project) -> list[Source]:
    """Return the sources in the order of their builds: the extensions as listed, then the team's project."""
    names = [name for name, file in files.items() if not file.locked.is_wheel]
    names = [*sorted(set(names) - set(gathered.extensions)), *(n for n in gathered.extensions if n in names)]
    read = in_parallel(lambda name: _facts_of(name, files[name], gathered), names)

    sources = []
    for name, facts in read.items():
        locked = files[name].locked
        extension = Extension(
            name=name,
            source=locked.url or f"{name}=={locked.version}",
            sha256=locked.sha256,
            version=facts.metadata.version if locked.url else locked.version,
            file=None if locked.url else locked.file,
            index_name=None if locked.url else locked.index,
            commit=locked.commit,
        )
        is_own_code = name in gathered.extensions and locked.url
        sources.append(Source(extension if is_own_code else _as_needed(extension, facts, project), facts))

    if folder := project.spec.python.project:
        own = Extension(name="project", source="." if folder == "." else f"./{folder}")
        facts = gathered.sources.read(own)
        own = own._replace(name=facts.metadata.name or own.name)
        if is_installable(facts.metadata):
            sources.append(Source(_as_needed(own, facts, project), facts))

    if errors := [finding for source in sources for finding in _obstacles(source)]:
        raise Refusal(*errors)
    return sources


def _facts_of(name: str, chosen: Chosen, gathered: Gathered) -> SourceFacts:
    if name in gathered.wanted.direct and (facts := gathered.wanted.direct[name].source):
        return facts
    on_disk = gathered.sources.indexes.download(chosen.file)
    try:
        return read_archive(Path(on_disk.url), chosen.locked.sha256)
    except InputError as problem:
        message = (
            f"{name} {chosen.locked.version} has no wheel, and its source is unusable: {problem.message}"
        )
        raise Refusal(error("package-source-only", "python", message, "ask for another release")) from None


def _as_needed(extension: Extension, facts: SourceFacts, project: Project) -> Extension:
    known = project.facts.about(extension.name, SourceBuild)
    if known and not project.spec.build.env:
        return extension._replace(language=known[-1].language, imports_torch=False)
    return extension._replace(language=facts.needs.language, imports_torch=facts.needs.imports_torch)


def _obstacles(source: Source) -> Iterator[Finding]:
    label = f"{source.extension.name} {source.extension.version or ''}".strip()
    if url := source.facts.needs.vendor_index:
        message = f"{label} is only a placeholder here, which downloads the real package from {url}"
        fix = f"let envlock read that index: set ENVLOCK_EXTRA_INDEXES=vendor={url.rstrip('/')}"
        yield error("package-on-vendor-index", "python", message, fix)
    if source.facts.needs.needs_rust:
        message = (
            f"{label} has no wheel for this image, and is written in Rust, which envlock does not compile"
        )
        fix = "use a python.version or a release that has a wheel, or build one and give its path or URL"
        yield error("package-source-only", "python", message, fix)
