"""Restore a point's lock file and requirements files, or with no name undo the last solve or rollback.

Its image becomes the current one again, and what is overwritten is saved first.
The exit code says whether the restored lock is fresh, and today's hosts can run it.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.diffs import show_diff
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.workflows.rollback import RolledBack, rollback

EXAMPLE = """envlock rollback
envlock rollback v1 --dry-run
envlock rollback golden-1 --push
envlock rollback golden --out restored/"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("name", nargs="?", metavar="NAME", help="a point's name or id, or `golden`")
    parser.add_argument("--out", metavar="DIR", help="also write the files that the point had rendered")
    parser.add_argument("--keep-pools", action="store_true", help="take its software, and keep today's pools")
    parser.add_argument(
        "--push", action="store_true", help="also move the registry's golden tag to its image"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would happen, and write nothing")


def run(args: Namespace) -> RolledBack:
    return rollback(
        args.file,
        name=args.name,
        out=args.out,
        dry_run=args.dry_run,
        keep_pools=args.keep_pools,
        push=args.push,
    )


def show(result: RolledBack, out: Output) -> None:
    point = result.point
    if result.changed:
        saved = f"; what it replaced is saved as {result.saved_as}" if result.saved_as else ""
        out.line(f"restored {point.name} ({point.id[:8]}){saved}")
    else:
        out.line(
            f"{'the file already is' if point.current else 'would restore'} {point.name} ({point.id[:8]})"
        )
    for name in result.restored_files:
        out.line(f"{'restored' if result.changed else 'would restore'} {name}")
    if result.diff and result.diff.elements:
        show_diff(result.diff, out, "  ")

    for path in result.written:
        out.line(f"wrote {path}")
    out.line(f"image: {result.image.message}")
    if result.golden_tags:
        out.line(f"{'would tag' if result.dry_run else 'tagged'} it as {', '.join(result.golden_tags)}")
    for pool in result.pools:
        message = pool.message if pool.action == "none" else out.paint(pool.message, "bad")
        out.line(f"pool {pool.pool} ({pool.gpu}): {message}")

    out.findings(finding for finding in result.findings if finding.code != "minor-compat")
    if result.verdict != "works":
        out.forecast(result.verdict, "for the restored lock, with today's files and hosts")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
