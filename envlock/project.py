"""One `env.lock.toml` with what commands need around it."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from functools import cached_property
from pathlib import Path

from envlock.catalog.tables import Catalog
from envlock.lockfile.disk import DEFAULT_FILE, read_document
from envlock.lockfile.document import Document
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, error, in_order
from envlock.model.hardware import Host
from envlock.model.identity import is_for, lock_id, seal_of
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.requirements.stated import Stated
from envlock.rules.names.gpus import hosts_of
from envlock.rules.policy import policy_findings

File = str | Path
STATE_DIR = ".envlock"


def _choices_of(lock: Lock | None) -> tuple[str, ...]:
    if lock is None:
        return ()
    versions = (f"{name} {package.commit or package.version}" for name, package in lock.packages.items())
    return (lock.base_image, f"python {lock.python}", f"torch {lock.torch} {lock.suffix}", *versions)


class Project:
    """The file as it was when opened. Pass `document` to work on a text that is not on disk yet."""

    def __init__(self, file: File = DEFAULT_FILE, document: Document | None = None) -> None:
        self.path = Path(file)
        self.document = document or read_document(self.path)

    @property
    def spec(self) -> Spec:
        return self.document.spec

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def state_dir(self) -> Path:
        return self.folder / STATE_DIR

    @property
    def local_paths(self) -> list[str]:
        """The files and folders on this disk that go into the image, from the lock file's folder."""
        lock = self.lock
        places = [
            *(source.source for source in lock.extensions.all),
            *(pin.url for pin in lock.wheels.values()),
        ]
        return [
            *(copy.from_ for copy in self.spec.image.copy),
            *(each for each in places if each and each.startswith(".")),
        ]

    @cached_property
    def facts(self) -> Catalog:
        return Catalog.load(self.state_dir)

    @cached_property
    def hosts(self) -> tuple[Host, ...]:
        """The pools as the top of the file now states them."""
        return hosts_of(self.document, self.facts)

    @cached_property
    def staleness(self) -> Finding | None:
        """Why the lock cannot be used as it is, if so."""
        name = self.document.name
        lock = self.document.lock
        if lock is None:
            return error("lock-missing", "image", f"{name} has no [lock] yet", "run `envlock solve`")
        if not is_for(lock, self.spec):
            message = f"{name} has changed since it was solved"
            return error("lock-stale", "image", message, "run `envlock solve`")
        if lock.stated != self.stated.digest:
            message = f"what {name} takes from other files has changed since it was solved"
            return error("lock-stale", "python", message, "run `envlock solve`")
        return self.tampering

    @cached_property
    def tampering(self) -> Finding | None:
        """What shows that `solve` did not write the lock as it stands, if anything does."""
        lock = self.document.lock
        if lock is None:
            return None
        if lock.seal:
            sign = None if lock.seal == seal_of(lock) else "it was edited or merged since"
        else:
            from envlock.rules.consistency import contradictions

            sign = next(contradictions(lock, self.spec, self.facts), None)
        if sign is None:
            return None
        message = f"the [lock] in {self.document.name} is not as `solve` wrote it: {sign}"
        return error("lock-edited", "image", message, "run `envlock solve`, which keeps what still fits")

    @property
    def parent_lock(self) -> Lock | None:
        parent: Document | None = self.document.parent
        return parent.lock if parent else None

    @cached_property
    def stated(self) -> Stated:
        """What the requirements files, the team's own project and the parent file ask for."""
        python = self.spec.python
        stated = Stated(inherited=_choices_of(self.parent_lock))
        if not (python.requirements or python.project):
            return stated

        from envlock.requirements.own_project import read_own_project
        from envlock.requirements.pip_files import read_requirements

        for number, name in enumerate(python.requirements):
            if not (self.folder / name).is_file():
                fix = "give the path from the lock file's folder"
                raise self.document.invalid(("python", "requirements", number), f"there is no {name}", fix)
            stated = stated.plus(read_requirements(self.folder / name, self.folder))

        try:
            return stated.plus(read_own_project(python, self.folder)) if python.project else stated
        except InputError as problem:
            raise self.document.invalid(("python", "project"), str(problem), problem.fix) from None

    @property
    def all_stated(self) -> Stated:
        """The same, with what `[python]` itself lists."""
        python = self.spec.python
        own = Stated(
            packages=python.packages,
            constraints=python.constraints,
            overrides=python.overrides,
            find_links=python.find_links,
        )
        return own.plus(self.stated)

    @property
    def lock(self) -> Lock:
        """The lock, or `Refusal` if it is absent or stale."""
        if self.staleness:
            raise Refusal(self.staleness)
        assert self.document.lock
        return self.document.lock

    @property
    def full_lock(self) -> Lock:
        """The lock, or `Refusal` unless its packages are locked too."""
        if self.lock.stack_only:
            message = f"{self.document.name} locks no packages yet"
            raise Refusal(
                error("lock-incomplete", "python", message, "run `envlock solve` without --stack-only")
            )
        return self.lock

    @property
    def stack(self) -> Stack:
        return self.lock.stack(self.spec)

    def judge(self, stack: Stack | None = None) -> tuple[Finding, ...]:
        """Judge the locked stack, or a variant of it, by the rules and the file's policy."""
        return in_order(policy_findings(self.spec, stack or self.stack, self.facts, self.document.lock))

    @property
    def lock_id(self) -> str:
        return lock_id(self.spec, self.lock)

    @property
    def default_tag(self) -> str:
        """What `build` names the image unless told otherwise."""
        return f"{self.spec.name}:{self.lock_id.removeprefix('sha256:')[:12]}"
