"""The newest release of each locked package, and what keeps the lock from it."""

from typing import NamedTuple

from envlock.locking.options import SolveOptions
from envlock.locking.wanted import gather
from envlock.model.packages import release_of
from envlock.packages.attempt import PackageAttempt
from envlock.packages.family import FAMILY, family_files
from envlock.packages.index.settings import PYPI
from envlock.packages.job import PackageJob
from envlock.packages.outcomes import Fitting, Misfit, NoResolution
from envlock.packages.releases import by_release
from envlock.packages.targets import target_of
from envlock.project import Project
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings


class Newest(NamedTuple):
    """`fitting` is the newest that resolves and passes the audit with the locked torch and Python."""

    newest: str
    fitting: str
    held_by: str | None = None


def newest_versions(project: Project, settings: Settings) -> dict[str, Newest]:
    """Look up each locked package that comes from an index, other than torch."""
    spec = project.spec
    lock = project.lock
    facts = project.facts
    gathered = gather(project, lock, SolveOptions(settings))
    stack = lock.stack(spec)
    indexes = gathered.sources.indexes.for_suffix(lock.suffix)
    torch = lock.packages.get("torch")
    job = PackageJob(
        spec=spec, wanted=gathered.wanted, facts=facts, indexes=indexes, upgrade=frozenset(FAMILY)
    )
    outcome = PackageAttempt(job, stack, torch.index if torch else PYPI).run()
    if isinstance(outcome, Misfit | NoResolution):
        raise outcome.refusal

    assert isinstance(outcome, Fitting), "torch was not free to move"

    def look(name: str) -> Newest:
        locked = lock.packages[name]
        wheel = outcome.files.get(name)
        fitting = wheel.locked.version if wheel else locked.version
        files = indexes.files(name, locked.index)
        if name in FAMILY and stack.torch:
            files = family_files(name, stack.torch, locked.index, target_of(stack, facts), indexes)

        newest = max(next(iter(by_release(files)), fitting), fitting, key=release_of)
        if release_of(newest) == release_of(fitting):
            return Newest(fitting, fitting)
        asked = job.requested.get(name, name)
        holders = [f'"{asked}"'] if asked != name else []
        holders += wheel.locked.via if wheel else ()
        return Newest(newest, fitting, outcome.held_back.get(name) or ", ".join(holders) or "torch or Python")

    return in_parallel(look, [name for name, pin in lock.packages.items() if name != "torch" and not pin.url])
