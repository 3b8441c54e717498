"""Write a first file, from flags, from this host, or from what you already have.

--from takes a project's folder, a Dockerfile, requirements, pyproject.toml, uv.lock, pixi.toml,
environment.yml, cog.yaml, an image, a Python environment, nvidia-smi or collect_env output, snapshots,
Kubernetes nodes or a CSV inventory. Nothing is run. The file keeps today's versions. The exit code is 1 if
they cannot work on the GPUs, and 4 if no GPU is known.
"""

import sys
from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command
from envlock.cli.flags import add_file
from envlock.cli.output import Output, command_for
from envlock.model.errors import EXIT_CODES, InputError
from envlock.workflows.init import Initialised, init
from envlock.workflows.pipeline import SERVICES, Pipeline, init_ci

EXAMPLE = """envlock init --gpu A100 --gpu H100 --driver 535
envlock init --from Dockerfile --from nodes.json
envlock init --ci github"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add(
        "--gpu", action="append", default=[], help="a GPU to run on; each makes a pool (default: this host's)"
    )
    add("--driver", help="the oldest driver among the hosts, such as 535.104.05 or 535")
    add(
        "--from",
        dest="sources",
        action="append",
        default=[],
        metavar="SOURCE",
        help="what to read; - is stdin",
    )
    add("--name", help="the image's name (default: the folder's)")
    add("--platform", help="linux/amd64 or linux/arm64")
    add(
        "--build-arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for a Dockerfile, as you build it",
    )
    add("--target", metavar="STAGE", help="the Dockerfile's stage (default: the last)")
    add(
        "--context", metavar="DIR", help="the Dockerfile's build context (default: found from its COPY lines)"
    )
    add("--extra", action="append", default=[], help="an extra, or an environment of pixi, to include")
    add(
        "--ci",
        choices=SERVICES,
        help="for a file that exists, write a pipeline that checks, builds and pushes",
    )
    add("--force", action="store_true", help="replace a file that exists")
    add("--dry-run", action="store_true", help="print the file, and write nothing")


def run(args: Namespace) -> Initialised | Pipeline:
    if args.ci:
        return _write_pipeline(args)
    if bare := [argument for argument in args.build_arg if "=" not in argument]:
        raise InputError(f"--build-arg {bare[0]} has no value", "write it as NAME=VALUE")
    return init(
        args.file,
        gpus=args.gpu,
        driver=args.driver,
        sources=args.sources,
        name=args.name,
        platform=args.platform,
        build_args=dict(argument.split("=", 1) for argument in args.build_arg),
        target=args.target,
        context=args.context,
        extras=args.extra,
        force=args.force,
        dry_run=args.dry_run,
    )


def _write_pipeline(args: Namespace) -> Pipeline:
    if args.force:
        raise InputError("a pipeline is never replaced", "leave out --force, and see the text with --dry-run")
    of_the_file = (args.gpu, args.driver, args.sources, args.name, args.platform, args.extra)
    if any(of_the_file) or args.build_arg or args.target or args.context:
        raise InputError("--ci writes only the pipeline", "write the file first, with the other flags alone")
    return init_ci(args.file, service=args.ci, dry_run=args.dry_run)


def show(result: Initialised | Pipeline, out: Output) -> None:
    if isinstance(result, Pipeline):
        _show_pipeline(result, out)
    else:
        _show_file(result, out)


def _show_pipeline(result: Pipeline, out: Output) -> None:
    if result.written:
        out.line(f"wrote {result.file}")
    else:
        out.line(result.text.rstrip("\n"))
        out = Output(sys.stderr)
    for step in result.to_do:
        out.line(f"next: {step}")


def _show_file(result: Initialised, out: Output) -> None:
    if not result.written:
        out.line(result.text.rstrip("\n"))
        out = Output(sys.stderr)
    else:
        out.line(f"wrote {result.file}")
        out.table(_rows(result, out), indent="  ")

    out.findings(result.findings)
    if result.verdict != "works" or any(value.key != "platform" for value in result.values):
        unchecked = f"; not checked: {', '.join(result.not_checked)}" if result.not_checked else ""
        out.forecast(result.verdict, f"for the versions that you use today{unchecked}")
    if result.written and result.pools:
        solve = command_for("solve", result.file)
        if result.verdict == "fails":
            out.next_step(f"mend these errors in {result.file}, then run {solve}")
        else:
            out.next_step(f"{solve} chooses what the file leaves open, and locks it")


def _rows(result: Initialised, out: Output) -> list[tuple[str, str, str]]:
    rows = [
        (f"pool {pool.name}", f"{', '.join(pool.gpus)}, driver {pool.driver or 'not given'}", pool.origin)
        for pool in result.pools
    ]
    rows += [(value.key, value.value or "cannot be told", value.origin) for value in result.values]
    if result.packages:
        rows.append(("packages", str(len(result.packages)), ""))
    return [(key, value, out.paint(origin, "dim")) for key, value, origin in rows]


def exit_code(result: Initialised | Pipeline) -> int:
    """Return 0 if `solve` can follow. What could not be told of the old stack does not stop it."""
    if isinstance(result, Pipeline):
        return 0
    if result.verdict == "unknown" and result.pools:
        return 0
    return EXIT_CODES[result.verdict]


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
