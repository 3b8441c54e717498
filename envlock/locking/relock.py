"""Choose between the full solve and `--stack-only`."""

from envlock.locking.options import SolveOptions
from envlock.locking.seal import Relocked
from envlock.locking.stack_only import lock_stack
from envlock.project import Project


def relock(project: Project, options: SolveOptions) -> Relocked:
    """Return the project's document with a new lock, or raise `Refusal`. Nothing is written."""
    if options.stack_only:
        return lock_stack(project, options)

    # Imported here, so that --stack-only loads no network code.
    from envlock.locking.solve import lock_project  # noqa: PLC0415

    return lock_project(project, options)
