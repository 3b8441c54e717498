"""`why`: what brings an element into the image, and what holds its version."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.extensions import sources_of
from envlock.model.codec import Key
from envlock.model.errors import EnvlockError, InputError, suggest
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name
from envlock.packages.fit.contents import learn_from, requires_in
from envlock.packages.index.pages import IndexFile
from envlock.packages.sources.store import Sources
from envlock.project import File, LockedProject
from envlock.project.judging import open_locked
from envlock.project.stated import read_all_stated
from envlock.rules.driver import runtimes
from envlock.rules.portability import Portability, portability_of
from envlock.solver.passed_over import passed_over
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings, load_settings
from envlock.validation.checks.packages import requested_packages

Chain = tuple[str, ...]


class Why(NamedTuple):
    element: str
    locked: Annotated[str | None, Key("Its version.")]
    chains: Annotated[
        tuple[Chain, ...], Key("From each package that the file asks for, the shortest way to it.")
    ] = ()
    reasons: Annotated[tuple[str, ...], Key("What asks for it, and what limits its version.")] = ()
    portability: Annotated[Portability | None, Key("For `cuda`: what ties the packages to NVIDIA.")] = None
    not_checked: Annotated[tuple[str, ...], Key("The packages whose requirements could not be read.")] = ()


class _Requires(NamedTuple):
    lines: tuple[str, ...]


def why(file: File = DEFAULT_FILE, *, element: str, settings: Settings | None = None) -> Why:
    """Explain a package, a system package, `torch`, `driver` or `cuda`."""
    project = open_locked(file)
    lock = project.lock
    name = element.strip().lower()
    if name == "driver":
        needs = runtimes(project.stack).items()
        return Why(
            name, str(lock.driver_floor), reasons=tuple(f"{who} needs CUDA {cuda}" for who, cuda in needs)
        )
    if name == "cuda":
        cuda = lock.torch_build.cuda if lock.torch_build else lock.base.cuda
        return Why(
            name, str(cuda) if cuda else None, portability=portability_of(project.full_lock, project.facts)
        )
    if name == "torch" and lock.torch_build:
        return _why_torch(project, settings or load_settings())

    if canonical_name(name) in project.full_lock.packages:
        return _why_package(canonical_name(name), project, settings or load_settings())
    if stand_in := lock.replaced.get(canonical_name(name)):
        return Why(name, None, reasons=(f"it is left out, because {stand_in} installs the same files",))
    return _why_system(name, project)


def _why_torch(project: LockedProject, settings: Settings) -> Why:
    lock = project.lock
    assert lock.torch_build
    held = f"{lock.torch} is locked; `envlock solve --upgrade torch` moves it as far as the packages allow"
    newer = passed_over(project.spec, project.stack, project.facts, held)
    reasons = tuple(group.reason for group in newer)
    found = Why("torch", None) if lock.stack_only else _why_package("torch", project, settings)
    return found._replace(locked=lock.torch_build.label, reasons=(*reasons, *found.reasons))


def _why_package(name: str, project: LockedProject, settings: Settings) -> Why:
    lock = project.lock
    stated = read_all_stated(project)
    package = lock.packages[name]
    lists = {
        "the file asks for": lock.requested,
        "a constraint says": stated.constraints,
        "an override says": stated.overrides,
    }
    reasons = [
        f'{who} "{text}"' for who, texts in lists.items() for text in texts if requirement_name(text) == name
    ]
    if package.url:
        reasons.append(f"it comes from {package.url}" + (f", at {package.commit}" if package.commit else ""))
    if name in lock.system:
        reasons += [f"{user} needs it at run time" for user in lock.system[name].for_]

    sources = sources_of(project, settings)
    read = in_parallel(lambda parent: _requirements_of(parent, lock, sources), package.via)
    for parent, lines in read.items():
        limits = ",".join(dict.fromkeys(_limits_on(name, lines or ())))
        reasons.append(f"{parent} {lock.packages[parent].version} requires {name}{limits}")

    unread = tuple(parent for parent, lines in read.items() if lines is None)
    return Why(
        element=name,
        locked=package.version,
        chains=_chains_to(name, lock),
        reasons=tuple(reasons),
        not_checked=unread,
    )


def _requirements_of(name: str, lock: Lock, sources: Sources) -> tuple[str, ...] | None:
    package = lock.packages[name]
    try:
        if not package.is_wheel:
            return sources.read(
                next(each for each in lock.extensions.sources if each.name == name)
            ).metadata.requires
        place = str(sources.wheel(name, package)) if package.url else sources.indexes.locate(name, package)
        file = IndexFile(package.file, place, package.sha256)
        return learn_from(
            file, sources.indexes, _Requires, lambda wheel: _Requires(requires_in(wheel)), ""
        ).lines
    except EnvlockError:
        return None


def _limits_on(name: str, requirements: tuple[str, ...]) -> Iterator[str]:
    for text in requirements:
        try:
            need = Requirement(text)
        except InvalidRequirement:
            continue
        if canonical_name(need.name) == name and need.specifier:
            yield f"{need.specifier}" + (f" (where {need.marker})" if need.marker else "")


def _chains_to(name: str, lock: Lock) -> tuple[Chain, ...]:
    """Walk up from the package, a parent at a time, so that each way that is found is the shortest."""
    roots = {*requested_packages(lock), "torch"}
    ways: dict[str, Chain] = {name: (name,)}
    for child in (pending := [name]):
        addition = lock.system.get(child)
        for parent in (
            *(lock.packages[child].via if child in lock.packages else ()),
            *(addition.for_ if addition else ()),
        ):
            if parent not in ways:
                ways[parent] = (parent, *ways[child])
                pending.append(parent)
    return tuple(way for start, way in ways.items() if start in roots)


def _why_system(name: str, project: LockedProject) -> Why:
    lock = project.lock
    version = next((package.version for package in lock.build.apt if package.name == name), None)
    pinned = (
        (f"its version is the one that apt chose; `envlock solve --upgrade apt:{name}` moves it",)
        if version
        else ()
    )
    if addition := lock.system.get(name):
        libraries = [f"{user} needs it" for user in addition.for_]
        return Why(element=name, locked=version, chains=_chains_to(name, lock), reasons=(*libraries, *pinned))
    if name in (each.partition("=")[0] for each in project.spec.image.apt):
        return Why(name, version, reasons=("image.apt asks for it", *pinned))
    if name in lock.build.apt_fixes:
        return Why(name, version, reasons=("the base has it, and the lock upgrades it", *pinned))
    if version:
        return Why(
            name, version, reasons=(f"apt installs it with {', '.join(lock.build.apt_wanted)}", *pinned)
        )

    known = ["torch", "driver", "cuda", *lock.system, *lock.packages]
    raise InputError(
        f"{name!r} is not in the lock",
        suggest(name, known) if len(known) < 30 or get_close_matches(name, known) else None,
    )
