"""One `env.lock.toml` with what commands need around it."""

from functools import cached_property
from pathlib import Path

from envlock.catalog.tables import Catalog
from envlock.lockfile.disk import DEFAULT_FILE, read_document
from envlock.lockfile.document import Document
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, in_order
from envlock.model.hardware import Host
from envlock.model.identity import inputs_digest, lock_id
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.rules.names.gpus import hosts_of
from envlock.rules.policy import policy_findings

File = str | Path
STATE_DIR = ".envlock"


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
        name, lock = self.document.name, self.document.lock
        if lock is None:
            return error("lock-missing", "image", f"{name} has no [lock] yet", "run `envlock solve`")
        if lock.inputs != inputs_digest(self.spec):
            return error(
                "lock-stale", "image", f"{name} has changed since it was solved", "run `envlock solve`"
            )
        return None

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
