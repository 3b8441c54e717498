"""Take this host's fingerprint: GPUs, driver, MIG, container toolkit, nvcc and torch.

With --from, read it from pasted nvidia-smi or collect_env output instead. Save one for each host, and hold
them against the lock with `envlock drift`.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.model.codec import encode
from envlock.model.errors import CannotTell, InputError, SurroundingsError
from envlock.model.identity import canonical_json
from envlock.model.snapshot import Snapshot, SnapshotGpu
from envlock.system.files import write_output
from envlock.workflows.snapshot import snapshot

EXAMPLE = """envlock snapshot --out snapshots/$(hostname).json
envlock snapshot --from bug-report.txt"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--from", dest="source", metavar="FILE", help="a pasted text; - is standard input")
    parser.add_argument(
        "--route",
        choices=("auto", "cuda-python", "nvidia-smi"),
        default="auto",
        help="how to read the GPUs (default: cuda-python, falling back to nvidia-smi)",
    )
    parser.add_argument(
        "--env", metavar="DIR", help="the Python environment to list (default: envlock's own)"
    )
    parser.add_argument("--image", help="the image that this host runs, to record the lock it was built from")
    parser.add_argument("--out", type=Path, metavar="FILE", help="also save it as JSON, even with no GPU")


def run(args: Namespace) -> Snapshot:
    if args.source and (args.env or args.image or args.route != "auto"):
        raise InputError("--route, --env and --image look at this host, so they cannot go with --from")
    found = snapshot(args.file, source=args.source, route=args.route, environment=args.env, image=args.image)
    if args.out:
        write_output(args.out, canonical_json(encode(found)))
    if not (found.gpus or found.driver or (args.source and found.torch)):
        stop = CannotTell if args.source else SurroundingsError
        raise stop(*(found.findings[0][3:5] if found.findings else ("it names no GPU and no driver", None)))
    return found


def show(result: Snapshot, out: Output) -> None:
    out.table(
        (label, str(value), out.paint(meaning, "dim")) for label, value, meaning in _rows(result) if value
    )
    out.findings(result.findings)


def _rows(host: Snapshot) -> Iterator[tuple[str, object, str]]:
    yield "host", host.host, ""
    for gpu, count in Counter(host.gpus).items():
        yield "GPU", f"{count} x {gpu.name}", ", ".join(_details(gpu))
    yield "driver", host.driver or "unknown", "the host's kernel driver"
    yield (
        "driver's CUDA",
        host.driver_cuda,
        "the newest that the loaded libcuda runs; not an installed toolkit",
    )
    if toolkit := host.container_toolkit:
        yield (
            "container toolkit",
            toolkit.version or "unknown",
            f"configured mode: {toolkit.mode or 'unknown'}",
        )
    elif host.route in ("cuda-python", "nvidia-smi"):
        yield "container toolkit", "not found", "no nvidia-ctk and no config file"

    yield "nvcc", host.nvcc, "the local toolkit, which only compiling uses"
    if torch := host.torch:
        yield "torch", torch.version, ""
        yield "torch's CUDA", torch.cuda, "the runtime that it was built with and brings along"
        yield "cuDNN", torch.cudnn, "the package beside torch, not the system's"
        yield "NCCL", torch.nccl, "the package beside torch, not the system's"

    yield "Python", host.python, f"{len(host.packages)} packages recorded" if host.packages else ""
    yield (
        "system",
        host.os,
        ", ".join(filter(None, (host.platform, f"glibc {host.glibc}" if host.glibc else ""))),
    )
    yield "image", host.image, ""
    yield "lock", host.lock_id and host.lock_id[:19], "the lock's identity, as image labels give it"
    yield "read by", host.route, ""


def _details(gpu: SnapshotGpu) -> Iterator[str]:
    yield f"compute capability {gpu.compute_capability or 'unknown'}"
    if gpu.memory_mib:
        yield f"{gpu.memory_mib} MiB"
    if gpu.mig is not None:
        yield f"MIG on {' '.join(gpu.mig_devices)}".strip() if gpu.mig else "MIG off"


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
