"""Whether a project's lock is fresh, and whether its stack passes the rules."""

from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, in_order
from envlock.model.identity import is_for, seal_of
from envlock.model.stack import Stack
from envlock.project import File, LockedProject, Project
from envlock.project.stated import read_stated
from envlock.requirements.terms import broken_term
from envlock.rules.policy import policy_findings
from envlock.rules.secrets import credential_in, secrets_in_image
from envlock.rules.unsealed_locks import contradictions


def open_locked(file: File) -> LockedProject:
    """Open a file whose lock must be fresh."""
    return check_fresh(Project(file))


def check_fresh(project: Project) -> LockedProject:
    """Return the project with its lock, or raise `Refusal` if that is missing, stale or edited."""
    if problem := why_stale(project):
        raise Refusal(problem)
    return LockedProject(project.path, project.document, project.facts)


def why_stale(project: Project) -> Finding | None:
    """Return why the lock cannot be used as it is, or None if it can."""
    name = project.document.name
    lock = project.document.lock
    if lock is None:
        return error("lock-missing", "image", f"{name} has no [lock] yet", "run `envlock solve`")
    if holder := credential_in(lock):
        message = f"the [lock] in {name} holds a credential, in the URL of {holder}"
        fix = "run `envlock solve`, which removes it and moves no package; then replace the credential"
        return error("lock-stale", "python", message, fix)
    if not is_for(lock, project.spec):
        message = f"{name} has changed since it was solved"
        return error("lock-stale", "image", message, "run `envlock solve`")

    stated = read_stated(project)
    if lock.stated != stated.digest:
        message = f"what {name} takes from other files has changed since it was solved"
        return error("lock-stale", "python", message, "run `envlock solve`")
    return why_edited(project) or broken_term(stated, lock)


def why_edited(project: Project) -> Finding | None:
    """Return what shows that `[lock]` was changed after `solve` wrote it, or None."""
    lock = project.document.lock
    if lock is None or lock.seal == seal_of(lock):
        return None

    sign: str | None = "it was edited or merged since"
    if not lock.seal:
        sign = next(contradictions(lock, project.spec, project.facts), None)
    if sign is None:
        return None
    message = f"the [lock] in {project.document.name} is not as `solve` wrote it: {sign}"
    return error("lock-edited", "image", message, "run `envlock solve`, which keeps what still fits")


def judge_lock(project: Project, stack: Stack) -> tuple[Finding, ...]:
    """Judge the lock's stack, or a variant of it, by the rules and the file's policy."""
    of_stack = policy_findings(project.spec, stack, project.facts, project.document.lock)
    return in_order([*of_stack, *secrets_in_image(project.spec.image)])
