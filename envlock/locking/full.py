"""The full solve: a stack with its packages, pinned images, sources and build inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.locking.base_pins import BasePins, is_pinned
from envlock.locking.bases import base_health, base_life
from envlock.locking.build_tools import lock_build_tools
from envlock.locking.completion.footprints import footprints_of
from envlock.locking.completion.overlaps import settle_overlaps
from envlock.locking.completion.system import complete_system
from envlock.locking.input_choices import read_contents
from envlock.locking.inputs import lock_build_inputs
from envlock.locking.options import SolveOptions
from envlock.locking.packages import PackageChoice, choose_packages, with_needed_wheels
from envlock.locking.source_builds import Source, read_sources, source_findings
from envlock.locking.stacks import StackSearch
from envlock.locking.wanted import Gathered, gather, kept_packages
from envlock.model.bases import Base
from envlock.model.direct import without_credentials
from envlock.model.findings import Finding, verdict_of
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.model.system import Addition
from envlock.packages.family import FAMILY
from envlock.packages.job import PackageJob
from envlock.rules.judge import findings_of


class FullLock(NamedTuple):
    """`search` knows the images that were read. `reasons` say why the packages allow no newer torch."""

    lock: Lock
    findings: list[Finding]
    search: StackSearch
    reasons: tuple[str, ...]


class _ImagesDiffer(NamedTuple):
    """Images that turned out otherwise than assumed, in a way that may change the choice."""

    images: list[Base]


def lock_everything(search: StackSearch, pins: BasePins, options: SolveOptions) -> FullLock:
    project = search.project
    previous = search.previous
    gathered = gather(project, previous, options)
    choice, sources, search = _choose(search, gathered, pins, options)
    _download_again(choice, gathered, previous, options)

    options.progress("reading what the wheels need of the system")
    footprints = footprints_of(choice.files, gathered.sources.indexes)
    requested = set(map(requirement_name, gathered.wanted.requirements))
    replaced, of_overlaps = settle_overlaps(choice.packages, footprints, requested, search.facts)
    footprints = {name: each for name, each in footprints.items() if name not in replaced}

    lock = search.lock_of(choice.stack)._replace(
        requested=tuple(sorted(set(map(without_credentials, project.all_stated.packages)))),
        overridden=tuple(sorted({*gathered.wanted.overridden, *gathered.wanted.unversioned})),
        find_links=tuple(map(without_credentials, project.all_stated.find_links)),
        replaced=replaced,
        system={name: Addition(users, "wheel") for name, users in choice.added.items()},
        audit=tuple(package for package in choice.stack.packages if package.name not in replaced),
        packages=_without(replaced, choice.packages),
    )
    contents, _ = read_contents(
        lock.base_facts, lock, options.settings, options.progress, offline=options.no_registry
    )
    lock, of_system = complete_system(project.spec, lock, footprints, contents, search.facts)
    lock = lock._replace(extensions=lock_build_tools(sources, gathered, project, lock, previous, options))
    lock, of_inputs = lock_build_inputs(project, lock, search.previous, options)

    findings = [
        *gathered.findings,
        *choice.findings,
        *source_findings(sources, project, lock),
        *of_overlaps,
        *of_system,
        *of_inputs,
        *_health(lock, search, pins, options),
    ]
    return FullLock(lock=lock, findings=findings, search=search, reasons=choice.passed_over)


def _choose(
    search: StackSearch, gathered: Gathered, pins: BasePins, options: SolveOptions
) -> tuple[PackageChoice, list[Source], StackSearch]:
    """Choose the packages and pin their images. Each image is read once, so this comes to an end."""
    while True:
        job = PackageJob(
            spec=search.spec,
            wanted=gathered.wanted,
            facts=search.facts,
            indexes=gathered.sources.indexes,
            kept=kept_packages(search.previous, options),
            upgrade=options.upgrade,
            resolver=options.resolver,
            progress=options.progress,
        )
        choice = with_needed_wheels(choose_packages(search, job), job)
        sources = read_sources(choice.files, gathered, search.project)

        compiles = any(source.extension.language == "cuda" for source in sources)
        pinned = _on_real_images(choice.stack, search.holding(search.fixed._replace(compiles=compiles)), pins)
        if isinstance(pinned, Stack):
            return choice._replace(stack=pinned), sources, search
        search = search.knowing(pinned.images)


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


def _download_again(
    choice: PackageChoice, gathered: Gathered, previous: Lock | None, options: SolveOptions
) -> None:
    """Download the freed packages whose locked file did not change.

    A failed hash advises `--upgrade NAME`. If that gives the same file, the file itself is hashed.
    """
    for name in options.upgrade.difference(FAMILY) & choice.files.keys():
        before = previous and previous.packages.get(name)
        now = choice.files[name]
        if before and before.sha256 == now.locked.sha256 and not now.locked.url:
            gathered.sources.indexes.download(now.file)


def _on_real_images(chosen: Stack, search: StackSearch, pins: BasePins) -> Stack | _ImagesDiffer:
    """Return the stack on pinned images that suit its packages."""
    torch = chosen.torch
    if torch and torch.published != "matrix":
        # The resolver has seen it on the index.
        torch = torch._replace(published="yes")

    fixed = search.fixed._replace(torch=torch, python=chosen.python, packages=chosen.packages)
    assumed = search.holding(fixed).best()

    base = assumed.base and pins.read(assumed.base, search.facts)
    builder = assumed.builder and pins.read(assumed.builder, search.facts)
    real = assumed._replace(base=base, builder=builder)
    news = [image for image in (base, builder) if image and image not in (assumed.base, assumed.builder)]
    if not news:
        return real

    other_python = base and base.python and base.python.series != assumed.python
    if other_python or verdict_of(findings_of(real, search.facts)) != "works":
        return _ImagesDiffer(news)
    return real


def _health(lock: Lock, search: StackSearch, pins: BasePins, options: SolveOptions) -> tuple[Finding, ...]:
    """Report what has become of a base that was pinned by an earlier solve."""
    if not is_pinned(lock.base_facts) or pins.was_read(lock.base_facts):
        return ()
    if options.no_registry and not lock.base.local_id:
        return base_life(lock, search.facts)
    return base_health(lock, search.facts, options.settings)
