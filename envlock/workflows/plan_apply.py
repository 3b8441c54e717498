"""`plan --apply`: make the file what one step of a plan leads to."""

from typing import NamedTuple

from envlock.history.saving import points_of
from envlock.history.states import note_solved
from envlock.image.size import bytes_to_fetch
from envlock.lockfile.disk import replace_text
from envlock.lockfile.document import Document
from envlock.lockfile.editor import with_spec
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, warning
from envlock.model.identity import is_for, with_seal
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.wording import all_of
from envlock.project import LockedProject, Project
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.diff import Diff, diff_documents
from envlock.upgrade.plan.steps import Leg
from envlock.workflows.record import full_point, image_of, keep_image


class Applied(NamedTuple):
    """The first step, as it came out once its packages were resolved."""

    diff: Diff
    rollback_point: str


def _pinned(after: LockedSpec, present: Lock) -> Spec:
    """Return the step's file with no freedom in what the step moves."""
    spec, lock = after
    torch = spec.torch
    if torch and lock.torch and (lock.torch, lock.suffix) != (present.torch, present.suffix):
        torch = torch._replace(version=f"=={lock.torch}", suffix=lock.suffix)

    versions = {name: package.version for name, package in present.packages.items()}
    pins = [
        f"{name}=={package.version.partition('+')[0]}"
        for name, package in lock.packages.items()
        if package.version != versions.get(name)
        and not package.url
        and name != "torch"
        and not name.startswith("nvidia-")
    ]
    version = spec.python.version if lock.python == present.python else lock.python
    python = spec.python._replace(version=version, packages=(*spec.python.packages, *pins))
    return spec._replace(torch=torch, python=python)


def _solve_step(project: LockedProject, after: LockedSpec, options: SolveOptions) -> Document:
    """Lock the state that a step leads to.

    Solved once with pins, to get there, and again as the file will stand, which keeps what is locked.
    """
    top = with_spec(project.document, after.spec)
    lock = project.lock
    wanted = after.lock
    pinned = _pinned(after, lock)
    lock = lock.with_base(wanted.base_facts)._replace(
        builder=wanted.builder, build=wanted.build, extensions=wanted.extensions
    )
    document = top._replace(lock=with_seal(lock, project.spec))
    for spec in [after.spec] if pinned == after.spec else [pinned, after.spec]:
        document = relock(Project(project.path, document._replace(spec=spec)), options).document
    assert document.lock
    return top.with_lock(document.lock)


def _next_document(
    project: LockedProject, leg: Leg, target: LockedProject | None, options: SolveOptions
) -> tuple[Document, str | None]:
    """Return the new file and, if the step had to take packages along, why."""
    if target and not target.lock.stack_only and is_for(target.lock, leg.after.spec):
        return with_spec(project.document, leg.after.spec).with_lock(target.lock), None
    try:
        return _solve_step(project, leg.after, options), None
    except Refusal as problem:
        if (wider := leg.with_packages()) == leg.after:
            raise
        return _solve_step(project, wider, options), problem.message


def take_step(
    project: LockedProject, leg: Leg, target: LockedProject | None, options: SolveOptions
) -> tuple[Applied, list[Finding]]:
    """Apply one step of a plan to the file.

    `target` is given for the last step, which takes its lock as it stands.
    """
    old = project.document
    elements = leg.step.elements
    new, reason = _next_document(project, leg, target, options)
    if new.text == old.text:
        message = f"solving here does not move {all_of(elements)} to where the target has it"
        raise Refusal(error("plan-stuck", "image", message, "solve the target again, on this machine"))

    diff = diff_documents(old, new, project.facts, bytes_to_fetch)
    findings = []
    if others := [name for name in diff.elements if name not in elements]:
        why = reason or "the packages do not resolve otherwise"
        message = f"{all_of(others)} had to move with {all_of(elements)}: {why}"
        findings.append(warning("plan-moved-together", "python", message))

    points = points_of(project.path)
    point = full_point(project, leg.step.rollback_point, "replaced", image_of(project))
    if "validation" in point.lacks:
        message = "the state before this step was never validated, so a failure may be older than the step"
        findings.append(warning("plan-unproven", "image", message, "build and validate after each step"))

    names = [point.name]

    def save() -> None:
        names[0] = points.free_name(point.name)
        points.add(point._replace(name=names[0]))

    replace_text(project.path, old.text, new.text, save)
    note_solved(project.path, new)
    keep_image(project, point.image, options.settings)
    return Applied(diff, names[0]), findings
