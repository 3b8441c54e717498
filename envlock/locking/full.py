"""The full solve: a stack with its packages, pinned images, sources and build inputs."""

from typing import NamedTuple

from envlock.locking.base_pins import BasePins, is_pinned
from envlock.locking.bases import base_health, base_life
from envlock.locking.extensions import extension_requirements, lock_extensions
from envlock.locking.inputs import lock_build_inputs
from envlock.locking.options import SolveOptions
from envlock.locking.packages import PackageChoice, choose_packages
from envlock.locking.stacks import StackSearch
from envlock.model.bases import Base
from envlock.model.findings import Finding, verdict_of
from envlock.model.lock import Lock
from envlock.model.stack import Stack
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
    choice, search = _choose(search, pins, options)

    requested = tuple(sorted(set(project.spec.python.packages)))
    lock = search.lock_of(choice.stack)._replace(requested=requested, packages=choice.packages)
    lock, of_extensions = lock_extensions(project, lock, search.previous, options)
    lock, of_inputs = lock_build_inputs(project, lock, search.previous, options)

    findings = [*choice.findings, *of_extensions, *of_inputs, *_health(lock, search, pins, options)]
    return FullLock(lock, findings, search, choice.passed_over)


def _choose(search: StackSearch, pins: BasePins, options: SolveOptions) -> tuple[PackageChoice, StackSearch]:
    """Choose the packages and pin their images. Each image is read once, so this comes to an end."""
    spec = search.spec
    needed = extension_requirements(search.project, search.previous, options)
    spec = spec._replace(python=spec.python._replace(packages=(*spec.python.packages, *needed)))
    while True:
        choice = choose_packages(spec, search.all(), search.facts, search.previous, options)
        pinned = _on_real_images(choice.stack, search, pins)
        if isinstance(pinned, Stack):
            return choice._replace(stack=pinned), search
        search = search.knowing(pinned.images)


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
