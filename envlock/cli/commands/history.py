"""List the rollback points and the promotions, newest first, checking each against its hash."""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.model.points import Origin
from envlock.workflows.history import DamagedHistory, History, PointSummary, PromotionSummary, history

EXAMPLE = "envlock history"


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    meaning = "also list the points that solve, build and rollback saved"
    parser.add_argument(
        "--all", dest="show", action="store_const", const=show_all, default=show, help=meaning
    )


def run(args: Namespace) -> History | DamagedHistory:
    return history(args.file)


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:60])


def _origin(origin: Origin) -> list[str]:
    return [origin.when[:16].replace("T", " "), _plain(origin.who)]


def _state(point: PointSummary) -> str:
    lacks = [lack for lack in point.lacks if lack != "rendering"]
    words: list[str] = [] if point.kind == "named" else [point.kind]
    if point.kind != "replaced":
        words.append(f"lacks {', '.join(lacks)}" if lacks else "complete")
    return "; ".join([*words, _plain(point.note)] if point.note else words)


def _point_row(point: PointSummary) -> list[str]:
    torch = drivers = "-"
    if coordinate := point.coordinate:
        torch = coordinate.torch or "-"
        drivers = ",".join(map(str, sorted({host.driver.major for host in coordinate.hosts if host.driver})))

    mark = "*" if point.current else " "
    return [
        f"{mark} {point.name}",
        point.id[:8],
        *_origin(point.origin),
        torch,
        drivers or "-",
        _state(point),
    ]


def _promotion_row(promotion: PromotionSummary) -> list[str]:
    outcome = "passed" if promotion.passed else f"stopped: {promotion.stopped_by}"
    return [f"  {promotion.stage}", promotion.image.tag, *_origin(promotion.origin), outcome]


def show(result: History | DamagedHistory, out: Output) -> None:
    kept = tuple(point for point in result.points if point.kind != "replaced")
    show_all(result._replace(points=kept), out)
    if folded := len(result.points) - len(kept):
        out.line(f"automatic points: {folded}; `envlock rollback` returns to the last, and --all lists them")


def show_all(result: History | DamagedHistory, out: Output) -> None:
    if result.points:
        header = ("  point", "id", "when (UTC)", "who", "torch", "driver", "state")
        out.table(map(_point_row, result.points), header)
    elif isinstance(result, History):
        out.line("no named points yet: store one with `envlock record NAME`")
    if result.promotions:
        out.line()
        out.table(
            map(_promotion_row, result.promotions), ("  promotion", "image", "when (UTC)", "who", "result")
        )
    if isinstance(result, DamagedHistory):
        out.findings(result.findings)


def exit_code(result: History | DamagedHistory) -> int:
    return by_verdict(result) if isinstance(result, DamagedHistory) else 0


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
