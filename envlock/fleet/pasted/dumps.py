"""From a paste's fields to a snapshot of each dump in it."""

import re
from collections.abc import Iterable, Iterator

from envlock.fleet.environment import torch_among
from envlock.fleet.pasted.fields import Field
from envlock.fleet.pasted.values import cuda_of_number, driver_in, platform_of, version_in, whole_number
from envlock.model.archs import Arch
from envlock.model.packages import canonical_name
from envlock.model.snapshot import Snapshot, SnapshotGpu

# A second one of these begins another dump, even where the dump's heading was not pasted.
_ONCE = ("torch", "driver", "python", "os")


def dumps_of(fields: Iterable[Field]) -> Iterator[tuple[str, Snapshot]]:
    """Yield each dump with its layout."""
    for dump in _split(fields):
        snapshot = _snapshot(dump)
        if snapshot.gpus or snapshot.driver or snapshot.torch:
            yield dump[0].layout if snapshot.driver or snapshot.torch else "list", snapshot


def _split(fields: Iterable[Field]) -> Iterator[list[Field]]:
    dump: list[Field] = []
    seen: dict[object, str] = {}
    for field in fields:
        if dump and _begins_another(field, dump[0].layout, seen):
            yield dump
            dump = []
            seen = {}
        dump.append(field)
        seen[field.key if field.number is None else field.number] = field.value
    if dump:
        yield dump


def _begins_another(field: Field, layout: str, seen: dict[object, str]) -> bool:
    if field.layout != layout or field.number in seen:
        return True
    if field.key == "start":
        return not set(seen) <= {"start", "os", "python"}
    if layout != "report":
        # From R610, nvidia-smi gives the same version under an old and a new label.
        return (
            field.key == "driver"
            and field.key in seen
            and driver_in(field.value) != driver_in(seen["driver"])
        )
    return (field.key in _ONCE and field.key in seen) or (field.key == "torch" and "driver" in seen)


def _snapshot(dump: list[Field]) -> Snapshot:
    first = {field.key: field.value for field in reversed(dump)}
    packages, conda_cuda = _packages(field.value for field in dump if field.key == "package")
    system = f"{first.get('python_platform', '')} {first.get('os', '')} {first.get('machine', '')}"
    machine = re.search(r"x86_64|aarch64", system)
    # Python's own idea of glibc can be that of the machine that built it, so `Libc version` wins.
    glibc = first.get("glibc") or system.partition("with-glibc")[2]
    number = first.get("cuda_number")
    return Snapshot(
        platform=platform_of(machine[0]) if machine else None,
        driver=driver_in(first.get("driver", "")),
        driver_cuda=cuda_of_number(int(number)) if number else version_in(first.get("driver_cuda", "")),
        gpus=_gpus(dump),
        nvcc=version_in(first.get("nvcc", "")),
        os=None if first.get("os", "").startswith(("Could not", "N/A")) else first.get("os"),
        glibc=version_in(glibc),
        gcc=version_in(first.get("gcc", "")),
        python=version_in(first.get("python", "")),
        torch=torch_among(packages, first.get("torch"), version_in(first.get("torch_cuda", conda_cuda))),
        packages=packages,
    )


def _packages(entries: Iterable[str]) -> tuple[dict[str, str], str]:
    """Return the Python packages, and the CUDA in the build string of conda's pytorch."""
    packages: dict[str, str] = {}
    cuda = ""
    for entry in entries:
        name, version, *build = entry.split()
        if name == "pytorch":
            found = re.search(r"cuda(\d+)\.?(\d)_", "".join(build))
            cuda = f"{found[1]}.{found[2]}" if found else cuda
            packages.setdefault("torch", version)
        elif build in ([], ["pypi_0"]):
            packages.setdefault(canonical_name(name), version)
    return packages, cuda


def _gpus(dump: list[Field]) -> tuple[SnapshotGpu, ...]:
    gpus: list[SnapshotGpu] = []
    for key, value, *_ in dump:
        if key == "gpu":
            gpus.append(SnapshotGpu(value))
        elif gpus:
            gpus[-1] = _with_detail(gpus[-1], key, value)
    return tuple(gpus)


def _with_detail(gpu: SnapshotGpu, key: str, value: str) -> SnapshotGpu:
    if key == "memory":
        # In -q of older drivers, the MIG instances' memory comes first, under the same heading.
        return gpu._replace(memory_mib=max(gpu.memory_mib or 0, whole_number(value) or 0) or None)
    if key == "capability":
        return gpu._replace(compute_capability=Arch.match(value))
    if key == "mig":
        return gpu._replace(mig={"Enabled": True, "Disabled": False}.get(value))
    if key == "mig_device":
        return gpu._replace(mig=True, mig_devices=(*gpu.mig_devices, value))
    return gpu
