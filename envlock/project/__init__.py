"""One `env.lock.toml`: its paths, its document and the catalog that it is judged by."""

from functools import cached_property
from pathlib import Path

from envlock.catalog.tables import Catalog
from envlock.lockfile.disk import DEFAULT_FILE, read_document
from envlock.lockfile.document import Document
from envlock.model.errors import Refusal
from envlock.model.findings import error
from envlock.model.hardware import Host
from envlock.model.identity import default_tag, lock_id
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.rules.names.gpus import hosts_of

File = str | Path
STATE_DIR = ".envlock"


class Project:
    """The file as it was when opened. Pass `document` to work on a text that is not on disk yet."""

    def __init__(
        self, file: File = DEFAULT_FILE, document: Document | None = None, facts: Catalog | None = None
    ) -> None:
        self.path = Path(file)
        self.document = document or read_document(self.path)
        self._facts = facts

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
        return self._facts or Catalog.load(self.state_dir)

    @cached_property
    def hosts(self) -> tuple[Host, ...]:
        """The pools as the top of the file now states them."""
        return hosts_of(self.document, self.facts)

    @property
    def parent_lock(self) -> Lock | None:
        parent: Document | None = self.document.parent
        return parent.lock if parent else None


class LockedProject(Project):
    """A project whose lock is there and fresh. `judging.check_fresh` makes one."""

    @property
    def lock(self) -> Lock:
        assert self.document.lock
        return self.document.lock

    @property
    def full_lock(self) -> Lock:
        """The lock, or `Refusal` unless its packages are locked too."""
        if self.lock.stack_only:
            message = f"{self.document.name} locks no packages yet"
            fix = "run `envlock solve` without --stack-only"
            raise Refusal(error("lock-incomplete", "python", message, fix))
        return self.lock

    @property
    def stack(self) -> Stack:
        return self.lock.stack(self.spec)

    @cached_property
    def lock_id(self) -> str:
        return lock_id(self.spec, self.lock)

    @property
    def default_tag(self) -> str:
        """The name that `build` gives the image unless told otherwise."""
        return default_tag(self.spec, self.lock_id)
