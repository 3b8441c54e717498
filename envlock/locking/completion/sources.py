"""What a solve has to say of the packages that are built from source."""

from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement

from envlock.image.extensions.flags import flag_findings
from envlock.locking.source_builds import Source
from envlock.model.findings import Finding, error, note
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name
from envlock.model.wording import listed
from envlock.packages.targets import target_of
from envlock.project import Project
from envlock.requirements.own_project import uncertain


def source_findings(sources: list[Source], project: Project, lock: Lock) -> Iterator[Finding]:
    if lock.builder:
        variables = {f"build.env.{name}": value for name, value in project.spec.build.env.items()}
        yield from flag_findings("the build stage", variables)
    for extension, facts in sources:
        metadata = facts.metadata
        if extension.language == "cuda":
            yield from flag_findings(
                extension.name, {f"{extension.name}/{file}": text for file, text in metadata.scripts.items()}
            )
        torch = [need for need in metadata.build_requires if requirement_name(need) == "torch"]
        yield from _unmet_requirements(project, lock, extension.name, torch)
        if not metadata.is_certain and extension.sha256:
            yield uncertain(extension.name)

    ways = {"python": "built from source", "c": "compiled from C or C++", "cuda": "compiled with nvcc"}
    for language, way in ways.items():
        if names := [each.name for each in lock.extensions.sources if each.language == language]:
            yield note("package-from-source", "python", f"{way}: {listed(names, 8)}")


def _unmet_requirements(project: Project, lock: Lock, name: str, needs: Iterable[str]) -> Iterator[Finding]:
    markers = {**target_of(lock.stack(project.spec), project.facts).markers, "extra": ""}
    excused = {*lock.overridden, *(source.name for source in lock.extensions.sources)}
    for need in dict.fromkeys(map(Requirement, needs)):
        other = canonical_name(need.name)
        if other in excused or (need.marker and not need.marker.evaluate(markers)):
            continue
        package = lock.packages.get(other)
        if not (package and need.specifier.contains(package.version, prereleases=True)):
            has = f"has {other} {package.version}" if package else "does not have it"
            fix = (
                "set torch.version"
                if other == "torch"
                else f'add "{other}{need.specifier}" to python.packages'
            )
            yield error("extension-requirement", "code", f"{name} requires {need}, and the lock {has}", fix)
