"""Working out a project's new lock. Nothing is written here."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from typing import NamedTuple

from envlock.catalog.age import check_age
from envlock.lockfile.document import Document
from envlock.locking.base_pins import BasePins
from envlock.locking.options import SolveOptions
from envlock.locking.previous import previous_lock
from envlock.locking.stack_only import lock_stack
from envlock.locking.stacks import StackSearch
from envlock.locking.torch_facts import learn_pinned_torch
from envlock.locking.torch_wish import narrow_torch
from envlock.locking.upgrades import read_upgrades
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, in_order, verdict_of
from envlock.model.identity import with_seal
from envlock.model.lock import Lock
from envlock.model.wording import listed
from envlock.project import Project
from envlock.solver.passed_over import PassedOver, passed_over


class Relocked(NamedTuple):
    document: Document
    findings: tuple[Finding, ...]
    passed_over: tuple[PassedOver, ...]


def relock(project: Project, options: SolveOptions) -> Relocked:
    """Return the project's document with a lock that passes the rules, or raise `Refusal`."""
    options = read_upgrades(options, project)
    _check_policy(project)
    previous = previous_lock(project)

    # Learn what the file pins and the catalog cannot know: a torch release, and a team's own images.
    spec, narrowed_by = narrow_torch(project, options)
    facts = learn_pinned_torch(project, spec, previous, options)
    pins = BasePins(project, options)
    own_images = pins.read_own_images(facts, previous)
    search = StackSearch(
        project=project,
        spec=spec,
        facts=facts,
        previous=previous,
        upgrade=options.upgrade,
        fixed=own_images,
        narrowed_by=narrowed_by,
    )

    # Choose the stack and, unless that is all that was asked for, everything else in the image.
    reasons: tuple[str, ...] = ()
    if options.stack_only:
        lock, findings = lock_stack(search)
    else:
        from envlock.locking.full import lock_everything

        lock, findings, search, reasons = lock_everything(search, pins, options)

    # Judge the result as any later command will.
    solved = Project(project.path, project.document.with_lock(with_seal(lock, project.spec), reseal=False))
    solved.facts = search.facts
    age = [finding._replace(severity="note") for finding in check_age(project.facts)]
    judged = in_order([*solved.judge(), *pins.findings, *findings, *age])
    if verdict_of(judged) == "fails":
        raise Refusal(*judged)
    return Relocked(solved.document, judged, _newer_builds(lock, search, reasons, options))


def _newer_builds(
    lock: Lock, search: StackSearch, reasons: tuple[str, ...], options: SolveOptions
) -> tuple[PassedOver, ...]:
    if search.narrowed_by and lock.torch:
        reasons += (f"with {listed(search.narrowed_by)}, the newest torch is {lock.torch}",)
    is_held = search.previous and search.previous.torch == lock.torch and not options.frees("torch")
    if is_held and not search.narrowed_by:
        otherwise = f"{lock.torch} is locked; `envlock solve --upgrade torch` frees it"
    else:
        otherwise = "; ".join(reasons[:2]) or "the packages do not allow it"
    return passed_over(search.project.spec, lock.stack(search.spec), search.facts, otherwise)


def _check_policy(project: Project) -> None:
    if project.spec.policy.capabilities:
        from envlock.rules.capabilities.check import required_capabilities

        try:
            required_capabilities(project.spec, project.facts)
        except InputError as problem:
            raise project.document.invalid(("policy", "capabilities"), problem.message, problem.fix) from None
