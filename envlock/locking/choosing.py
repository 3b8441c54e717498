"""Choosing the packages, and a stack on pinned images that suits them."""

from typing import NamedTuple

from envlock.locking.base_pins import BasePins
from envlock.locking.options import SolveOptions
from envlock.locking.packages import PackageChoice, choose_packages, with_needed_wheels
from envlock.locking.source_builds import Source, read_sources
from envlock.locking.stacks import StackSearch
from envlock.locking.wanted import Gathered, kept_packages
from envlock.model.bases import Base
from envlock.model.findings import verdict_of
from envlock.model.lock import Lock
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY
from envlock.packages.job import PackageJob
from envlock.project import Project
from envlock.rules.judge import findings_of


class _ImagesDiffer(NamedTuple):
    """Images that turned out otherwise than assumed, in a way that may change the choice."""

    images: list[Base]


def choose(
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
            is_settled=_is_settled(search.project, options),
        )
        choice = with_needed_wheels(choose_packages(search, job), job)
        sources = read_sources(choice.files, gathered, search.project)

        compiles = any(source.extension.language == "cuda" for source in sources)
        pinned = _on_real_images(choice.stack, search.holding(search.fixed._replace(compiles=compiles)), pins)
        if isinstance(pinned, Stack):
            return choice._replace(stack=pinned), sources, search
        search = search.knowing(pinned.images)


def _is_settled(project: Project, options: SolveOptions) -> bool:
    """Say whether the resolver will most likely answer with the locked packages, and no others."""
    lock = project.document.lock
    if lock is None or options.upgrade or project.staleness:
        return False
    has_added_wheels = any(addition.kind == "wheel" for addition in lock.system.values())
    return not (lock.replaced or has_added_wheels)


def download_again(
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
