"""Prove the image, inside a container, on a GPU, and store the record.

No GPU is exit 3. `--no-gpu` checks the image's contents only: it is partial, and no evidence for `promote`.
"""

from argparse import ArgumentParser, Namespace
from statistics import median

from envlock.cli.command import Command
from envlock.cli.flags import add_file, settings_of
from envlock.cli.output import Output, Style, status
from envlock.containers.gpu_access import ROUTES
from envlock.model.errors import InputError
from envlock.model.spec.validate import Seconds
from envlock.model.validation import ValidationRecord, Workload
from envlock.model.wording import listed, some_of
from envlock.workflows.validate.run import JobSpecs, Validated, job_specs, validate

EXAMPLE = """\
envlock validate
envlock validate --no-gpu
envlock validate --capability fp8 --workload
envlock validate --on slurm --all"""

_STYLES: dict[str, Style] = {"passed": "good", "failed": "bad", "unknown": "warn"}
_LISTED_HOSTS = 30


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("--image", help="the image (default: the one built from the lock)")
    add("--no-gpu", action="store_true", help="run only the checks that need no GPU")
    add("--pool", help="the pool that this host is in; with --on, the only pool to validate")
    add("--capability", action="append", default=[], metavar="NAME", help="also try this one (repeatable)")
    add("--workload", action="store_true", help="also measure promote's workload")
    add("--deep", action="store_true", help="hash every installed file, not only the small ones")
    add(
        "--timeout",
        dest="limit",
        metavar="TIME",
        help="for the whole run, such as 90 or 10m (with --on: 30m)",
    )
    add = parser.add_argument_group("on this host").add_argument
    add("--gpu-access", choices=ROUTES, help="how the container gets the GPU (default: each is tried)")
    add("--driver-dir", metavar="DIR", help="the driver's folder, where there is no container toolkit")
    add("--network", default="none", help="the container's network, for smoke commands (default: none)")
    add = parser.add_argument_group("on a cluster").add_argument
    add("--on", type=str.lower, choices=("slurm", "kubernetes"), help="validate a host of each pool")
    add("--all", action="store_true", help="validate every host")
    add("--dry-run", action="store_true", help="print the job specs, and submit nothing")


def run(args: Namespace) -> Validated | JobSpecs:
    options = {
        "on": args.on,
        "image": args.image,
        "no_gpu": args.no_gpu,
        "pool": args.pool,
        "capabilities": args.capability,
        "workload": args.workload,
        "deep": args.deep,
        "all_hosts": args.all,
        "timeout": Seconds.parse(args.limit) if args.limit else None,
        "settings": settings_of(args),
    }
    if args.dry_run and not args.on:
        raise InputError("--dry-run prints a scheduler's jobs", "add --on slurm or --on kubernetes")
    if args.dry_run:
        return job_specs(args.file, **options)
    return validate(args.file, network=args.network, progress=status, **options)


def show(result: Validated | JobSpecs, out: Output) -> None:
    if isinstance(result, JobSpecs):
        out.line(result.text)
        return
    if len(result.records) == 1 and not result.unanswered:
        _show_checks(result.records[0], out)
    else:
        _show_hosts(result, out)

    out.line()
    # The verdict and the next step say what this note says.
    out.findings(finding for finding in result.findings if finding.code != "partial-validation")
    if result.stored:
        out.line(f"stored: {some_of(result.stored, 1)}")
    _show_verdict(result, out)


def _show_verdict(result: Validated, out: Output) -> None:
    layers = dict.fromkeys(finding.layer for finding in result.findings if finding.severity == "error")
    if result.partial and result.exit_code == 0:
        out.conclude("partial", "warn", "the checks that need no GPU passed; nothing was tried on a GPU")
        out.next_step("`envlock validate` on a host with a GPU runs the others")
    elif result.verdict == "works":
        gpus = dict.fromkeys(record.gpu for record in result.records if record.gpu)
        out.verdict(result.verdict, f"on {listed(list(gpus))}")
        out.next_step("`envlock run -- COMMAND` runs your job in this image")
    elif layers:
        out.verdict(result.verdict, f"at fault: {', '.join(layers)}")
    else:
        out.verdict(result.verdict)


def _show_checks(record: ValidationRecord, out: Output) -> None:
    where = "no GPU"
    if record.gpu:
        where = f"{record.gpu}, driver {record.driver}, --gpu-access {record.access}"
    out.line(f"{record.image} on {record.host} ({where})")

    rows = []
    skipped: dict[str, list[str]] = {}
    for check in record.checks:
        if check.status == "skipped":
            skipped.setdefault(check.detail, []).append(check.name)
        else:
            result = out.paint(check.status, _STYLES[check.status])
            rows.append((check.name, check.layer, result, f"{check.seconds:.1f} s", check.detail))

    out.table(rows, ("check", "layer", "result", "time", "detail"))
    for reason, names in skipped.items():
        out.line(out.paint(f"not checked ({reason}): {', '.join(names)}", "dim"))
    if record.workload and record.workload.runs:
        out.line(f"workload: {_measured(record.workload)}")


def _measured(workload: Workload) -> str:
    step = median(median(run.step_seconds) for run in workload.runs)
    metrics = "".join(f", {name} {value:.6g}" for name, value in list(workload.runs[-1].metrics.items())[:6])
    return f"{len(workload.runs)} repeats, {step * 1000:.4g} ms a step{metrics}"


def _show_hosts(result: Validated, out: Output) -> None:
    """Print the hosts, the worst first, so that a long list can be cut."""
    rows = [(name, "", "", "", out.paint("no answer", "warn"), "") for name in result.unanswered]
    for record in sorted(result.records, key=lambda record: (record.verdict == "works", record.host)):
        good = record.verdict == "works"
        word: str = record.verdict
        if good:
            word = "partial" if record.partial else "passed"
        failed = ", ".join(check.name for check in record.checks if check.status == "failed")
        cells = (record.host, record.pool or "", record.gpu or "", str(record.driver or ""))
        rows.append((*cells, out.paint(word, "good" if good else "bad"), failed))
    out.table(rows[:_LISTED_HOSTS], ("host", "pool", "GPU", "driver", "result", "failed checks"))
    if rows[_LISTED_HOSTS:]:
        out.line(f"and {len(rows) - _LISTED_HOSTS} more; --json lists them all")


def exit_code(result: Validated | JobSpecs) -> int:
    return result.exit_code if isinstance(result, Validated) else 0


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
