"""Show the facts with their sources, or refresh them.

With no words, list the tables and say how old they are. With a table's name, other words or both, show the
rows that match. `catalog update` learns new torch builds and base images into your own overlay.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from envlock.catalog.age import SOURCES
from envlock.catalog.lookup import Fact
from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.model.bases import NVIDIA_CUDA
from envlock.model.errors import InputError
from envlock.model.wording import count_of
from envlock.workflows.catalog import CatalogUpdate, CatalogView, show_catalog, update_catalog

EXAMPLE = """\
envlock catalog
envlock catalog torch 2.8.0+cu128
envlock catalog H100
envlock catalog update --source pypi"""

_UPDATE_ONLY = ("source", "no_registry", "torch", "repository", "into", "all", "dry_run")
_MOST_IN_FULL = 40
_WIDEST_CELL = 100


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORD", help="`update`, or a table and what to look for")
    add_file(parser)
    update = parser.add_argument_group("for `catalog update`")
    update.add_argument("--source", action="append", choices=SOURCES, help="read only this; repeatable")
    update.add_argument("--no-registry", action="store_true", help="leave the images as they are")
    update.add_argument("--torch", metavar="VERSION", help='only these releases, such as ">=2.8"')
    update.add_argument("--repository", metavar="NAME", help=f"a copy of {NVIDIA_CUDA} to read instead")
    update.add_argument("--into", metavar="DIR", help="write here, such as .envlock/catalog for a team")
    update.add_argument("--all", action="store_true", help="read again what is already known")
    update.add_argument("--dry-run", action="store_true", help="show what would change, and write nothing")
    add_sources(parser)


def run(args: Namespace) -> CatalogView | CatalogUpdate:
    if args.words[:1] != ["update"]:
        if stray := next((name for name in _UPDATE_ONLY if getattr(args, name)), None):
            raise InputError(f"--{stray.replace('_', '-')} belongs to `envlock catalog update`")
        return show_catalog(args.file, words=args.words[args.words[:1] == ["show"] :])

    sources = [name for name in args.source or SOURCES if not (args.no_registry and name == "registry")]
    if args.words[1:]:
        raise InputError("`catalog update` takes no more words", "narrow it with --source or --torch")
    if not sources:
        raise InputError("--no-registry leaves out the only source that was asked for")

    return update_catalog(
        sources=sources,
        torch=args.torch,
        repository=args.repository or NVIDIA_CUDA,
        into=args.into,
        again=args.all,
        dry_run=args.dry_run,
        settings=settings_of(args),
        progress=status,
    )


def show(result: CatalogView | CatalogUpdate, out: Output) -> None:
    if isinstance(result, CatalogUpdate):
        _show_update(result, out)
    elif result.facts:
        _show_facts(result.facts, out)
    else:
        rows = ((table.name, str(table.rows), " ".join(table.overlays) or "-") for table in result.tables)
        out.table(rows, ("table", "rows", "overlays"))
        out.line()
        out.table(
            ((age.description, age.as_of, _days(age.days)) for age in result.ages), ("facts", "as of", "age")
        )
        out.line(
            "\nAdd facts as <table>.csv in {} (yours) or {} (the team's).".format(*result.overlay_folders)
        )
    out.findings(result.findings)


def _show_facts(facts: Sequence[Fact], out: Output) -> None:
    if len(facts) > _MOST_IN_FULL:
        out.table(((fact.table, fact.key) for fact in facts), ("table", "row"))
        out.line(f"{len(facts)} rows; add a word to see at most {_MOST_IN_FULL} in full, or use --json")
        return
    for number, fact in enumerate(facts):
        if number:
            out.line()
        out.line(out.paint(f"{fact.table}: {fact.key}", "bold"))
        rows = [*fact.values.items(), *(("source", source) for source in fact.sources or ["none given"])]
        out.table([*rows, *([("overlay", fact.overlay)] if fact.overlay else [])], indent="  ")


def _show_update(result: CatalogUpdate, out: Output) -> None:
    rows = []
    for change in result.changes:
        cells = ", ".join(f"{name} {cell}" for name, cell in change.cells.items())
        shown = cells if len(cells) <= _WIDEST_CELL else f"{cells[: _WIDEST_CELL - 3]}..."
        rows.append((change.action, change.table, change.key, shown))
    out.table(rows)
    if not rows:
        out.line(f"nothing new in {', '.join(SOURCES[source] for source in result.sources)}")
    else:
        count = count_of(len(rows), "row")
        out.line(f"{count} {'written' if result.written else 'would be written'} to {result.folder}")


def _days(days: int) -> str:
    return "today" if days <= 0 else count_of(days, "day")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
