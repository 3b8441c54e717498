"""From the chosen packages to the whole lock: overlaps, system packages, build tools and build inputs."""

from collections.abc import Mapping

from envlock.locking.bases import base_health, base_life
from envlock.locking.build_tools import lock_build_tools
from envlock.locking.choose_stack import PackageChoice
from envlock.locking.completion.footprints import footprints_of
from envlock.locking.completion.overlaps import settle_overlaps
from envlock.locking.completion.sources import source_findings
from envlock.locking.completion.system import complete_system
from envlock.locking.gather_requirements import Gathered
from envlock.locking.input_choices import read_contents
from envlock.locking.inputs import lock_build_inputs
from envlock.locking.options import SolveOptions
from envlock.locking.pin_images import BasePins, is_pinned
from envlock.locking.source_builds import Source
from envlock.locking.stacks import StackSearch
from envlock.model.findings import Finding
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.model.system import Addition, Runtime
from envlock.project.stated import read_all_stated


def complete_lock(
    choice: PackageChoice,
    sources: list[Source],
    gathered: Gathered,
    search: StackSearch,
    pins: BasePins,
    options: SolveOptions,
) -> tuple[Lock, list[Finding]]:
    """Return the unsealed lock of the chosen packages, with all else that their image needs."""
    project = search.project
    previous = search.previous

    options.progress("reading what the wheels need of the system")
    footprints = footprints_of(choice.files, gathered.sources.indexes)
    requested = set(map(requirement_name, gathered.wanted.requirements))
    replaced, of_overlaps = settle_overlaps(choice.packages, footprints, requested, search.facts)
    footprints = {name: each for name, each in footprints.items() if name not in replaced}

    lock = search.lock_of(choice.stack)._replace(
        requested=tuple(sorted(set(map(without_credentials, read_all_stated(project).packages)))),
        overridden=tuple(sorted({*gathered.wanted.overridden, *gathered.wanted.unversioned})),
        find_links=tuple(map(without_credentials, read_all_stated(project).find_links)),
        replaced=replaced,
        system={name: Addition(users, "wheel") for name, users in choice.added.items()},
        runtime=Runtime(lacking=choice.lacking),
        audit=tuple(package for package in choice.stack.packages if package.name not in replaced),
        packages=_without(replaced, choice.packages),
    )

    # If the base cannot be read, `lock_build_inputs` says so below.
    contents, _ = read_contents(
        lock.base_facts, lock, options.settings, options.progress, offline=options.no_registry
    )
    versions = gathered.wanted.in_image(lock.packages)
    lock, of_system = complete_system(project.spec, lock, versions, footprints, contents, search.facts)

    lock = lock._replace(extensions=lock_build_tools(sources, gathered, project, lock, previous, options))
    lock, of_inputs = lock_build_inputs(project, lock, previous, options)

    findings = [
        *gathered.findings,
        *choice.findings,
        *source_findings(sources, project, lock),
        *of_overlaps,
        *of_system,
        *of_inputs,
        *_health(lock, search, pins, options),
    ]
    return lock, findings


def _without(replaced: Mapping[str, str], packages: Mapping[str, LockedPackage]) -> dict[str, LockedPackage]:
    """Leave the replaced packages out. What required one of them now requires its stand-in."""
    kept = {name: package for name, package in packages.items() if name not in replaced}
    if not replaced:
        return kept
    for name, other in replaced.items():
        kept[other] = kept[other]._replace(via=(*kept[other].via, *packages[name].via))
    return {
        name: package._replace(
            via=tuple(sorted({replaced.get(parent, parent) for parent in package.via} - {name}))
        )
        for name, package in kept.items()
    }


def _health(lock: Lock, search: StackSearch, pins: BasePins, options: SolveOptions) -> tuple[Finding, ...]:
    """Report what has become of a base that was pinned by an earlier solve."""
    if not is_pinned(lock.base_facts) or pins.was_read(lock.base_facts):
        return ()
    if options.no_registry and not lock.base.local_id:
        return base_life(lock, search.facts)
    return base_health(lock, search.facts, options.settings)
