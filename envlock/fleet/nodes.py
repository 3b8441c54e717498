"""A Kubernetes node, by the labels that the GPU operator's feature discovery puts on it."""

import re
from typing import Any

from envlock.fleet.pasted.columns import MAX_GPUS_A_HOST
from envlock.fleet.pasted.values import driver_in, one_line, platform_of, version_in, whole_number
from envlock.model.archs import Arch
from envlock.model.findings import gap
from envlock.model.snapshot import Snapshot, SnapshotGpu

_UNLABELLED = gap(
    "node-unlabelled",
    "hardware",
    "the node offers GPUs and has no nvidia.com/gpu.product label",
    "check GPU feature discovery on it, or give its `envlock snapshot`",
)


def node_snapshot(node: dict[str, Any]) -> Snapshot | None:
    """Return a Kubernetes node as a snapshot, or None if it has no NVIDIA GPU."""
    metadata = _table(node, "metadata")
    labels = {key: one_line(str(value)) for key, value in _table(metadata, "labels").items()}
    nvidia = {
        key.removeprefix("nvidia.com/"): value
        for key, value in labels.items()
        if key.startswith("nvidia.com/")
    }
    capacity = _table(_table(node, "status"), "capacity")
    offered = any(key.startswith("nvidia.com/") and str(count) != "0" for key, count in capacity.items())
    gpus = _gpus(nvidia)
    if not (gpus or offered or nvidia.get("gpu.present") == "true"):
        return None

    return Snapshot(
        host=one_line(str(metadata.get("name", ""))) or None,
        route="kubernetes",
        platform=platform_of(labels.get("kubernetes.io/arch", "")),
        driver=driver_in(nvidia.get("cuda.driver-version.full") or _parts(nvidia, "cuda.driver")),
        # Despite its name, this label is the newest CUDA that the driver runs.
        driver_cuda=version_in(nvidia.get("cuda.runtime-version.full") or _parts(nvidia, "cuda.runtime")),
        gpus=gpus,
        findings=() if gpus else (_UNLABELLED,),
    )


def _table(data: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := data.get(key), dict) else {}


def _parts(labels: dict[str, str], prefix: str) -> str:
    return ".".join(filter(None, (labels.get(f"{prefix}.{part}") for part in ("major", "minor", "rev"))))


def _gpus(labels: dict[str, str]) -> tuple[SnapshotGpu, ...]:
    sliced = [value for key, value in labels.items() if re.fullmatch(r"mig-.*\.product", key)]
    if not (product := labels.get("gpu.product") or next(iter(sliced), None)):
        return ()
    name, in_slices, _ = product.removesuffix("-SHARED").partition("-MIG-")
    capability = Arch.match(_parts(labels, "gpu.compute"))
    if in_slices:
        # The count and the memory are then the slices', and the number of cards is not told.
        return (SnapshotGpu(name, capability, mig=True),)

    gpu = SnapshotGpu(
        name=name,
        compute_capability=capability,
        memory_mib=whole_number(labels.get("gpu.memory", "")),
        mig=True if sliced else None,
    )
    return (gpu,) * min(whole_number(labels.get("gpu.count", "")) or 1, MAX_GPUS_A_HOST)
