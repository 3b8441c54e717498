"""Judge a stack, whole or partial, with the rules that `solve` uses. With no flags, judge the lock."""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output
from envlock.cli.runs import show_runs
from envlock.workflows.check import check
from envlock.workflows.check_lock import Checked, check_lock

EXAMPLE = """\
envlock check --gpu "GTX 1080 Ti" --driver 570 --torch 2.8.0+cu128
envlock check --gpu H100 --image nvidia/cuda:12.4.1-devel-ubuntu22.04 --arch-list 8.0 --builds-extension"""

_PARTS = {
    "--driver": "the host's driver, or its branch",
    "--image": "an nvidia/cuda, pytorch/pytorch, python or distro image",
    "--cuda": "the base image's CUDA version",
    "--torch": "such as 2.8.0+cu128; without a suffix, the build that PyPI serves",
    "--suffix": "torch's CUDA suffix, such as cu128",
    "--python": "such as 3.12",
    "--platform": "linux/amd64 or linux/arm64",
    "--toolkit": "nvcc's version",
    "--gcc": "the version of the compiler that nvcc calls",
    "--glibc": "the image's glibc version",
    "--arch-list": "TORCH_CUDA_ARCH_LIST, exactly as it is set",
}


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument(
        "--gpu",
        dest="gpus",
        metavar="GPU",
        action="append",
        help="a name, capability or instance type; repeatable",
    )
    for flag, meaning in _PARTS.items():
        parser.add_argument(flag, help=meaning)

    parser.add_argument("--builds-extension", action="store_true", help="CUDA code is compiled against torch")
    parser.add_argument(
        "--package", dest="packages", metavar="REQ", action="append", help="such as numpy==2.0.0; repeatable"
    )
    parser.add_argument(
        "--compat", choices=("minor", "strict", "forward"), help="as policy.compat (default: forward)"
    )
    parser.add_argument("--online", action="store_true", help="read the packages' wheels on the index")
    add_sources(parser)


def run(args: Namespace) -> Checked:
    names = ["gpus", "builds_extension", "packages", *(flag[2:].replace("-", "_") for flag in _PARTS)]
    parts = {name: value for name in names if (value := getattr(args, name))}
    if not parts:
        return check_lock(args.file)
    settings = settings_of(args) if args.online else None
    return check(**parts, compat=args.compat or "forward", online=args.online, settings=settings)


def show(result: Checked, out: Output) -> None:
    if result.runs:
        out.line(f"torch {result.torch}" if result.torch else "GPU code")
        show_runs(result.runs, out)
    out.findings(result.findings)

    detail = ""
    if result.not_checked:
        detail = f"not checked: {', '.join(result.not_checked)}"
    out.forecast(result.verdict, detail)
    if result.verdict == "works":
        out.next_step("nothing was run; `envlock validate` tries a built image on a GPU")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=by_verdict)
