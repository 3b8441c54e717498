"""The extensions' part of `solve`, and of a bundle."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from envlock.image.extensions.flags import flag_findings
from envlock.image.extensions.sources import Pinned, Sources
from envlock.image.render.layers import layer_of
from envlock.locking.options import SolveOptions
from envlock.model.errors import InputError
from envlock.model.extensions import Extensions, source_kind
from envlock.model.findings import Finding, error
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, canonical_name
from envlock.model.spec.python import requirement_name
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.wheels import resolve
from envlock.packages.targets import target_of
from envlock.project import Project
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings


def extension_requirements(project: Project, previous: Lock | None, options: SolveOptions) -> tuple[str, ...]:
    """What the extensions need at run time besides torch and one another, to lock with python.packages."""
    pins = _pin_all(project, previous, options.upgrade, options.settings, options.progress)
    own = {"torch", *(pin.extension.name for pin in pins)}
    needs = {need for pin in pins for need in pin.metadata.requires}
    return tuple(sorted(need for need in needs if requirement_name(need) not in own))


def lock_extensions(
    project: Project, lock: Lock, previous: Lock | None, options: SolveOptions
) -> tuple[Lock, tuple[Finding, ...]]:
    """Pin each source by its content, and the packages that compile it. `lock` has its packages."""
    pins = (
        []
        if lock.stack_only
        else _pin_all(project, previous, options.upgrade, options.settings, options.progress)
    )
    if not pins:
        return lock._replace(extensions=Extensions()), ()
    own = {pin.extension.name for pin in pins}
    needs = {*project.spec.build.requires, *(need for pin in pins for need in pin.metadata.build_requires)}
    requested = tuple(sorted(need for need in needs if requirement_name(need) not in own))
    requires = _build_requirements(project, lock, previous, requested, options.upgrade, options.settings)
    extensions = Extensions(tuple(pin.extension for pin in pins), requested, requires)
    return lock._replace(extensions=extensions), tuple(_findings(project, lock, pins))


def changed_sources(project: Project) -> tuple[Finding, ...]:
    """Offline: the local extensions that are no longer what the lock pins."""
    lock = project.document.lock
    if not (lock and lock.extensions.sources):
        return ()
    return tuple(filter(None, map(sources_of(project, Settings()).change_in, lock.extensions.sources)))


def save_sources(project: Project, folder: Path, settings: Settings, progress: Progress = silent) -> None:
    """Copy the sources that are not on this disk into `folder`, for a build with no network."""
    for extension in project.lock.extensions.sources:
        if source_kind(extension.source) != "path":
            progress(f"saving {extension.source}")
            folder.mkdir(parents=True, exist_ok=True)
            archive = sources_of(project, settings).archive(extension)
            shutil.copyfile(archive, folder / archive.name)


def sources_of(project: Project, settings: Settings, saved: Path | None = None) -> Sources:
    return Sources(project.folder, {project.path.resolve()}, Indexes(settings), saved)


def _pin_all(
    project: Project, previous: Lock | None, upgrade: frozenset[str], settings: Settings, progress: Progress
) -> list[Pinned]:
    locked = previous.extensions.sources if previous and "all" not in upgrade else ()
    kept = {extension.source: extension for extension in locked if extension.name not in upgrade}
    pins: dict[str, Pinned] = {}
    for number, source in enumerate(project.spec.build.extensions):
        progress(f"reading {source}")
        try:
            pin = sources_of(project, settings).pin(source, kept.get(source))
            if pins.setdefault(pin.extension.name, pin) is not pin:
                raise InputError(f"two extensions are named {pin.extension.name}", "remove one")
        except InputError as problem:
            raise project.document.invalid(
                ("build", "extensions", number), str(problem), problem.fix
            ) from None
    return list(pins.values())


def _build_requirements(
    project: Project,
    lock: Lock,
    previous: Lock | None,
    requested: tuple[str, ...],
    upgrade: frozenset[str],
    settings: Settings,
) -> dict[str, LockedPackage]:
    """Torch's layer is mounted into the build stage; the rest of what torch imports is installed there."""
    old = previous.extensions if previous and "all" not in upgrade else Extensions()
    kept = {name: package for name, package in old.requires.items() if name not in upgrade}
    same = previous and (previous.python, previous.base_facts, previous.packages)
    if same == (lock.python, lock.base_facts, lock.packages) and (old.requested, old.requires) == (
        requested,
        kept,
    ):
        return kept
    mounted = tuple(name for name, package in lock.packages.items() if layer_of(name, package) == "torch")
    wanted = tuple(need for need in requested if requirement_name(need) not in mounted)
    target, indexes = target_of(lock.stack(project.spec), project.facts), Indexes(settings, lock.suffix)
    chosen = resolve(wanted, target, indexes, previous={**kept, **lock.packages}, excluded=mounted)
    imported = {name: pin for name, pin in lock.packages.items() if pin.via_torch and name not in mounted}
    return {name: pin._replace(via=(), via_torch=False) for name, pin in sorted((imported | chosen).items())}


def _findings(project: Project, lock: Lock, pins: Sequence[Pinned]) -> Iterator[Finding]:
    variables = {f"build.env.{name}": value for name, value in project.spec.build.env.items()}
    yield from flag_findings("the build stage", variables)
    for extension, metadata in pins:
        scripts = {f"{extension.name}/{file}": text for file, text in metadata.scripts.items()}
        yield from flag_findings(extension.name, scripts)
        needs = (*metadata.requires, *metadata.build_requires)
        torch = [need for need in needs if requirement_name(need) == "torch"]
        yield from unmet_requirements(project, lock, extension.name, torch)
        if extension.name in lock.packages:
            message = f"{extension.name} is both the extension {extension.source} and a wheel from an index"
            yield error("extension-shadows-package", "code", message, "drop one, or rename the extension")


def unmet_requirements(project: Project, lock: Lock, name: str, needs: Iterable[str]) -> Iterator[Finding]:
    markers = {**target_of(lock.stack(project.spec), project.facts).markers, "extra": ""}
    compiled = {extension.name for extension in lock.extensions.sources}
    for need in dict.fromkeys(map(Requirement, needs)):
        other = canonical_name(need.name)
        if other in compiled or (need.marker and not need.marker.evaluate(markers)):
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
