"""Say what brings a package or a system package into the image, and what holds its version.

`why torch` and `why driver` explain those choices. `why cuda` lists what ties the packages to NVIDIA.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output
from envlock.model.wording import listed
from envlock.rules.portability import Portability
from envlock.workflows.why import Why, why

EXAMPLE = """envlock why numpy
envlock why libgl1
envlock why cuda"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("element", metavar="ELEMENT", help="a package, an apt package, torch, driver or cuda")
    add_sources(parser)


def run(args: Namespace) -> Why:
    return why(args.file, element=args.element, settings=settings_of(args))


def show(result: Why, out: Output) -> None:
    out.line(out.paint(f"{result.element} {result.locked or ''}".strip(), "bold"))
    for chain in result.chains:
        if len(chain) > 1:
            out.line(f"  {' -> '.join(chain)}")
    for reason in result.reasons:
        out.line(f"  {reason}")
    if result.not_checked:
        out.line(f"  the index did not answer, so the limits of {listed(result.not_checked)} were not read")
    if result.portability:
        _show_portability(result.portability, out)


def _show_portability(found: Portability, out: Output) -> None:
    out.line(f"need only torch: {', '.join(found.torch_only) or 'none'}")
    out.line(f"need a Triton back end: {', '.join(found.triton) or 'none'}")
    out.line(f"tied to CUDA:{'' if found.cuda else ' none'}")
    out.table(((tie.package, tie.reason) for tie in found.cuda), indent="  ")
    out.line("This is read from requirements and binaries. Python code that calls torch.cuda is not seen.")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
