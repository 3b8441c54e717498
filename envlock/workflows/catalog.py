"""`catalog`: the facts with their sources, and learning new ones."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from envlock.catalog.age import SOURCES, Age, Source, ages, check_age
from envlock.catalog.lookup import ALIASES, Fact, check_overlays, search, table_named, table_names
from envlock.catalog.tables import Catalog
from envlock.catalog.update.torch import TorchRefresh, torch_specifier
from envlock.catalog.update.writing import Learned, RowChange, store
from envlock.model.bases import NVIDIA_CUDA, Reference
from envlock.model.codec import Key
from envlock.model.errors import CannotTell, InputError, Refusal, SurroundingsError, suggest
from envlock.model.findings import Finding, in_order, warning
from envlock.packages.index.client import Indexes
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, data_dir, load_settings

if TYPE_CHECKING:
    pass


class Table(NamedTuple):
    name: str
    rows: int
    overlays: Annotated[tuple[str, ...], Key("The files that add to it.")]


class CatalogView(NamedTuple):
    """`facts` are the rows that were asked for; without a question, there are none."""

    tables: tuple[Table, ...]
    facts: tuple[Fact, ...]
    ages: tuple[Age, ...]
    overlay_folders: tuple[str, ...]
    findings: tuple[Finding, ...]


class CatalogUpdate(NamedTuple):
    folder: str
    written: bool
    sources: Annotated[tuple[Source, ...], Key("Those that were read to their end.")]
    changes: tuple[RowChange, ...]
    findings: tuple[Finding, ...]


def show_catalog(
    file: str | Path = "env.lock.toml", *, words: Sequence[str] = (), today: date | None = None
) -> CatalogView:
    """Look facts up in the catalog.

    The first word may name a table; the others choose rows. The team's overlay is beside `file`.
    """
    catalog = Catalog.load(Path(file).parent / ".envlock")
    names = table_names(catalog)
    table = table_named(words[0], catalog) if words else None
    if table:
        names = [table]
        facts = list(search(table, words[1:], catalog, keys_only=True))
        facts = facts or list(search(table, words[1:], catalog, keys_only=False))
    else:
        facts = [fact for name in names if words for fact in search(name, words, catalog, keys_only=True)]
    if words and not facts:
        raise _nothing_found(words, table, names)

    tables = (
        Table(name, len(catalog.rows(name)), tuple(map(str, _overlays(name, catalog))))
        for name in names
        if not words or any(fact.table == name for fact in facts)
    )
    findings = in_order((*check_age(catalog, today), *check_overlays(catalog)))
    folders = tuple(map(str, catalog.folders[1:]))
    return CatalogView(
        tables=tuple(tables),
        facts=tuple(facts),
        ages=ages(catalog, today),
        overlay_folders=folders,
        findings=findings,
    )


def _overlays(table: str, catalog: Catalog) -> Iterator[Path]:
    return filter(Path.exists, (folder / f"{table}.csv" for folder in catalog.folders[1:]))


def _nothing_found(words: Sequence[str], table: str | None, names: list[str]) -> InputError | CannotTell:
    if not table and (guess := suggest(words[0], [*names, *ALIASES, "update"])).startswith("did you mean"):
        return InputError(f"there is no table {words[0]!r}", guess)
    place, asked = (f"the table {table}", words[1:]) if table else ("the catalog", words)
    fix = "run `envlock catalog update`, or add the fact to an overlay: `envlock catalog` says where"
    return CannotTell(f"{place} has nothing on {' '.join(asked)!r}", fix)


def update_catalog(
    *,
    sources: Sequence[Source] = tuple(SOURCES),
    torch: str | None = None,
    repository: str = NVIDIA_CUDA,
    into: str | Path | None = None,
    again: bool = False,
    dry_run: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> CatalogUpdate:
    """Learn into the user's overlay, or `into`. With `again`, what is known is read anew too.

    A source that fails is a warning, and what it gave until then is kept. If all fail, it is an error.
    """
    from envlock.catalog.update.images import refresh_images

    settings = settings or load_settings()
    folder = Path(into) if into else data_dir() / "catalog"
    facts = Catalog((Catalog.load().folders[0], folder))
    oldest = min((build.version for build in facts.torch_builds if build.version), default=0)
    wanted = torch_specifier(torch or f">={oldest}")
    builds = TorchRefresh(Indexes(settings), facts, wanted, again=again, progress=progress)
    images = refresh_images(Reference.parse(repository).name, facts, settings, again=again, progress=progress)
    readers = {"pypi": builds.from_pypi(), "pytorch": builds.from_pytorch(), "registry": images}
    news: list[Learned | Finding] = []
    failures: dict[Source, SurroundingsError | Refusal] = {}
    try:
        for source in (source for source in SOURCES if source in sources):
            try:
                news += readers[source]
            except (SurroundingsError, Refusal) as problem:
                failures[source] = problem
                continue
            if source == "registry" or not torch:
                row = {"facts": source, "date": str(date.today()), "source": "envlock catalog update"}
                news.append(Learned("refreshed", row))
    finally:
        changes = store((item for item in news if isinstance(item, Learned)), facts, folder, dry_run=dry_run)

    done = tuple(source for source in SOURCES if source in sources and source not in failures)
    if failures and not done:
        raise next(iter(failures.values()))
    findings = [item for item in news if isinstance(item, Finding)]
    findings += [_unreached(source, problem) for source, problem in failures.items()]
    learned = tuple(change for change in changes if change.table != "refreshed")
    return CatalogUpdate(
        folder=str(folder), written=not dry_run, sources=done, changes=learned, findings=in_order(findings)
    )


def _unreached(source: Source, problem: SurroundingsError | Refusal) -> Finding:
    message = f"the catalog is not up to date for {SOURCES[source]}: {problem.message}"
    layer: Literal["image", "framework"] = "image" if source == "registry" else "framework"
    return warning("catalog-source-unreachable", layer, message, problem.fix)
