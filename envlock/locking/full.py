"""The full solve: a stack with its packages, pinned images, sources and build inputs."""

# Each step is imported while the one before it waits for uv.
# ruff: noqa: PLC0415

from functools import partial
from importlib import import_module
from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.locking.base_pins import BasePins
from envlock.locking.options import SolveOptions
from envlock.locking.stacks import StackSearch
from envlock.locking.wanted import gather
from envlock.model.findings import Finding
from envlock.model.lock import Lock
from envlock.system.process import meanwhile


class FullLock(NamedTuple):
    """`search` knows the images that were read. `reasons` say why the packages allow no newer torch."""

    lock: Lock
    findings: list[Finding]
    search: StackSearch
    reasons: tuple[str, ...]


def lock_everything(search: StackSearch, pins: BasePins, options: SolveOptions) -> FullLock:
    gathered = gather(search.project, search.previous, options)
    with meanwhile(partial(import_module, "envlock.locking.choosing")):
        gathered.sources.indexes.find_default()
    from envlock.locking.choosing import choose, download_again

    with meanwhile(partial(_prepare_completion, search.facts)):
        choice, sources, search = choose(search, gathered, pins, options)
    from envlock.locking.completion.lock import complete_lock

    download_again(choice, gathered, search.previous, options)
    lock, findings = complete_lock(choice, sources, gathered, search, pins, options)
    return FullLock(lock=lock, findings=findings, search=search, reasons=choice.passed_over)


def _prepare_completion(facts: Catalog) -> None:
    from envlock.locking.completion.lock import read_ahead

    import_module("envlock.packages.fit.run")
    read_ahead(facts)
