"""Show the GPU code in a binary, wheel, environment or image, with no CUDA toolkit.

With --gpu, --driver or -f it also judges each fatbin: does that GPU run it natively, on compatible code,
through PTX, or not at all?
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from envlock.binaries.contents import Binary, BinaryRun
from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_sources, settings_of
from envlock.cli.output import Output, status
from envlock.model.hardware import parse_platform
from envlock.model.versions import parse_driver, parse_python
from envlock.model.wording import count_of, size_in_words
from envlock.workflows.inspect import Contents, Inspection, inspect

EXAMPLE = """\
envlock inspect build/ops.so
envlock inspect .venv --gpu A100 --gpu H100 --driver 535.104.05
envlock inspect "xformers==0.0.32.post2" --gpu T4
envlock inspect trainer:latest -f env.lock.toml"""

_CODE = {"sass": "machine code", "ptx": "PTX", "lto": "LTO code"}
_KINDS = {"elf": "ELF", "object": "ELF object", "archive": "static library", "ptx": "PTX"}
_MODES = {
    "native": "natively",
    "earlier-minor": "on compatible code",
    "ptx": "through PTX",
    "ptx-too-new": "not at all: the PTX is too new",
    "none": "not at all",
    "unknown": "cannot tell",
}
_MOST_ROWS = 60


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        help="a library, program, object, fatbin, cubin, PTX file, wheel, tar or folder; "
        "a wheel's URL; a requirement on the index; or an image with its tag",
    )
    parser.add_argument("--gpu", action="append", default=[], help="judge on this GPU; repeatable")
    parser.add_argument("--driver", metavar="VERSION", help="judge under this driver")
    parser.add_argument("-f", "--file", type=Path, help="judge on the pools of this lock file")
    parser.add_argument("--as", dest="kind", choices=("package", "image"), help="PATH is not on disk")
    parser.add_argument("--python", metavar="VERSION", help="for a requirement (default: the newest)")
    parser.add_argument("--platform", default="linux/amd64", help="for a requirement (default: %(default)s)")
    add_sources(parser)


def run(args: Namespace) -> Contents | Inspection:
    on_disk = not args.kind and os.path.lexists(args.path)
    return inspect(
        args.path,
        gpus=args.gpu,
        driver=parse_driver(args.driver) if args.driver is not None else None,
        file=args.file,
        kind=args.kind,
        python=parse_python(args.python) if args.python else None,
        platform=parse_platform(args.platform),
        settings=None if on_disk else settings_of(args),
        progress=status,
    )


def show(result: Contents | Inspection, out: Output) -> None:
    binaries = result.binaries
    if len(binaries) == 1 and binaries[0].path == result.subject:
        _show_one(binaries[0], out)
    else:
        _show_many(result.subject, [binary for binary in binaries if binary.concerns_cuda], out)
    if isinstance(result, Inspection) and result.runs:
        out.line()
        out.table(_run_rows(result.runs), ("GPU", "runs", "with", "for"))
    if result.findings or isinstance(result, Inspection):
        out.line()

    out.findings(result.findings)
    if isinstance(result, Inspection):
        left_out = ", ".join(result.not_checked)
        out.forecast(result.verdict, left_out and f"not checked: {left_out}")


def _show_one(binary: Binary, out: Output) -> None:
    kind = " for ".join(filter(None, (_KINDS.get(binary.kind, binary.kind), binary.machine)))
    out.line(f"{out.paint(binary.path, 'bold')}: {kind}, {size_in_words(binary.size)}")
    facts = {
        "built with": binary.cuda and f"CUDA {binary.cuda}",
        "PTX version": binary.ptx_isa,
        "fatbins": "among its data; it loads them itself" if binary.embedded else "",
    }
    if binary.machine:
        facts["CUDA libraries"] = " ".join(binary.cuda_libraries) or "none"
        facts["CUDA runtime"] = "linked statically" if binary.static_runtime else ""
        facts["C++ ABI"] = _abi(binary) or "no symbol shows it"

    out.table(((name, str(value)) for name, value in facts.items() if value), indent="  ")
    out.line()
    rows = [
        (
            _CODE[target.kind],
            target.arch.sm if target.kind == "sass" else target.arch.compute,
            str(target.entries),
            size_in_words(target.size),
            f"{target.size / binary.size:.1%}",
        )
        for target in binary.targets
    ]
    if rows:
        out.table(rows, ("code", "target", "entries", "size", "of the file"), indent="  ")
    else:
        out.line("  no GPU code")


def _show_many(subject: str, binaries: Sequence[Binary], out: Output) -> None:
    coded = [binary for binary in binaries if binary.targets]
    out.line(f"{out.paint(subject, 'bold')}: {_counted(len(coded), 'file')} with GPU code")
    if coded:
        largest = set(sorted(coded, key=lambda binary: -binary.size)[:_MOST_ROWS])
        header = ("file", "CUDA", "C++ ABI", "machine code", "PTX")
        out.table((_file_row(binary) for binary in coded if binary in largest), header, indent="  ")
        if len(coded) > _MOST_ROWS:
            out.line(f"  and {len(coded) - _MOST_ROWS} smaller files, which --json lists")
        if any(_is_partial(binary, target.arch) for binary in coded for target in binary.targets):
            out.line(out.paint("  (a target in brackets is in only some of the file's fatbins)", "dim"))
        out.line()
        out.table(_cost_rows(coded), ("code", "target", "files", "size"), indent="  ")
    if needed := sorted({name for binary in binaries for name in binary.cuda_libraries}):
        out.line(f"\nCUDA libraries needed: {' '.join(needed)}")


def _file_row(binary: Binary) -> tuple[str, ...]:
    def archs(kind: str) -> str:
        found = (target.arch for target in binary.targets if target.kind == kind)
        return " ".join(f"({arch})" if _is_partial(binary, arch) else str(arch) for arch in found) or "-"

    cuda = str(binary.cuda or "?")
    if binary.static_runtime:
        cuda += " static"
    version = f", version {binary.ptx_isa}" if binary.ptx_isa and archs("ptx") != "-" else ""
    return binary.path, cuda, _abi(binary) or "-", archs("sass"), archs("ptx") + version


def _is_partial(binary: Binary, arch: object) -> bool:
    return any(arch not in (*group.code.sass, *group.code.ptx) for group in binary.groups)


def _cost_rows(binaries: Sequence[Binary]) -> Iterator[tuple[str, ...]]:
    targets = [target for binary in binaries for target in binary.targets]
    for kind, words in _CODE.items():
        for arch in sorted({target.arch for target in targets if target.kind == kind}):
            sizes = [target.size for target in targets if (target.kind, target.arch) == (kind, arch)]
            yield (
                words,
                arch.sm if kind == "sass" else arch.compute,
                str(len(sizes)),
                size_in_words(sum(sizes)),
            )


def _run_rows(runs: Sequence[BinaryRun]) -> Iterator[tuple[str, ...]]:
    alike: dict[tuple[str, str], list[BinaryRun]] = {}
    for run in runs:
        gpu = f"{run.gpu} ({run.capability})" + (f", pool {run.pool}" if run.pool else "")
        alike.setdefault((gpu, run.mode), []).append(run)
    for (gpu, mode), same in alike.items():
        archs = sorted({run.target for run in same if run.target})
        targets = " ".join(arch.sm if mode in ("native", "earlier-minor") else arch.compute for arch in archs)
        first = same[0]
        share = first.fatbins - first.running if mode in ("none", "ptx-too-new") else first.running
        what = f"{share} of {_counted(first.fatbins, 'fatbin')} in {Path(first.path).name}"
        yield gpu, _MODES[mode], targets or "-", what if len(same) == 1 else f"{len(same)} files"


def _abi(binary: Binary) -> str | None:
    if binary.cxx11_abi is None:
        return None
    return "C++11" if binary.cxx11_abi else "pre-C++11"


def _counted(number: int, noun: str) -> str:
    return count_of(number, noun) if number else f"no {noun}s"


def exit_code(result: Contents | Inspection) -> int:
    return by_verdict(result) if isinstance(result, Inspection) else 0


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
