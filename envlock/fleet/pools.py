"""Which GPUs are alike: the pools that hosts form, and the pool that a host belongs to."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.facts import Facts
from envlock.model.hardware import Gpu, Host
from envlock.model.snapshot import Snapshot, SnapshotGpu
from envlock.model.versions import Dotted
from envlock.model.wording import some_of
from envlock.rules.names.gpus import find_gpu

# A cloud instance type, or a generation.
_NAMES_NO_MODEL = re.compile(
    r"(?:ml\.)?[pg][0-9][a-z]*(?:-\w+)?(?:\.\w+)?|(?i:standard_\w+|n[cdv]\d\w+|[a-z]+)"
)


class DerivedPool(NamedTuple):
    """Hosts with one model of GPU. `driver` is the oldest of their `drivers`."""

    name: str
    gpus: tuple[str, ...]
    driver: Dotted | None
    origin: str
    remark: str | None = None
    driver_origin: str | None = None
    drivers: tuple[Dotted, ...] = ()


def model_of(name: str) -> str:
    """Return a100 for NVIDIA A100-SXM4-80GB, and 4090 for GeForce RTX 4090: the first word with a digit."""
    words = re.findall(r"[a-z]+[0-9]*[a-z]*|[0-9]+[a-z]*", re.sub(r"\b([rg]tx)", r"\1 ", name.lower()))
    return next((word for word in words if not word.isalpha()), "".join(words).removeprefix("nvidia"))


def gpu_of(seen: SnapshotGpu, facts: Facts) -> Gpu:
    """Return the GPU for the rules. A capability that was measured beats the one that the name implies."""
    gpu = find_gpu(seen.name, facts)
    return gpu._replace(name=seen.name, capability=seen.compute_capability or gpu.capability)


def pool_of(gpu: Gpu, driver: Dotted | None, pools: Sequence[Host], stated: str | None = None) -> Host | None:
    """Return the pool of a host.

    Of the pools with its GPU, that is the stated one, else that with the highest floor that its driver meets.
    """
    alike = sorted(
        (pool for pool in pools if pool.gpu and _covers(pool.gpu, gpu)), key=lambda p: p.driver or ()
    )
    named = [pool for pool in alike if pool.pool == stated]
    met = [pool for pool in alike if driver and driver.reaches(pool.driver or driver)]
    return next(iter(named or met[-1:] or alike), None)


def _covers(listed: Gpu, seen: Gpu) -> bool:
    by_capability = Arch.match(listed.name) or Arch.match(seen.name) or _NAMES_NO_MODEL.fullmatch(listed.name)
    # The model in a name that is cut off may be only its start.
    models = model_of(listed.name), model_of(seen.name)
    is_cut = "..." in listed.name + seen.name
    same_model = by_capability or models[0] == models[1] or (is_cut and max(models).startswith(min(models)))
    return bool(same_model and seen.capability and listed.capability == seen.capability)


def pool_name(gpu: Gpu, taken: Iterable[str]) -> str:
    model = model_of(gpu.name)
    if arch := Arch.match(gpu.name):
        model = arch.sm
    elif family := re.search(r"(?i)\b[rg]tx", gpu.name):
        model = family[0].lower() + model
    used = set(taken)
    names = (model or "gpu", *(f"{model}-{number}" for number in range(2, len(used) + 3)))
    return next(name for name in names if name not in used)


def derive_pools(
    hosts: Iterable[tuple[str, Snapshot]], facts: Facts, taken: Sequence[str] = ()
) -> list[DerivedPool]:
    """Return a pool for each stated pool or model of GPU. Unknown GPUs are left out."""
    groups: dict[object, list[tuple[str, Snapshot, SnapshotGpu]]] = {}
    for origin, host in hosts:
        for name, capability in dict.fromkeys((gpu.name, gpu.compute_capability) for gpu in host.gpus):
            if capability:
                key = host.pool or (model_of(name), capability)
                groups.setdefault(key, []).append((origin, host, SnapshotGpu(name, capability)))

    pools: list[DerivedPool] = []
    for members in groups.values():
        origins, seen, gpus = zip(*members, strict=True)
        stated = re.sub(r"^\W+|[^\w .+-]+", "", seen[0].pool or "")[:100]
        used = [*taken, *(pool.name for pool in pools)]
        name = stated if stated and stated not in used else pool_name(Gpu(gpus[0].name), used)
        texts = dict.fromkeys(_as_written(gpu, facts) for gpu in dict.fromkeys(gpus))
        drivers = tuple(sorted({host.driver for host in seen if host.driver}))
        origin = _origin(origins)
        remark = _about_floor(seen, drivers)
        pools.append(
            DerivedPool(
                name=name,
                gpus=tuple(texts),
                driver=min(drivers, default=None),
                origin=origin,
                remark=remark,
                drivers=drivers,
            )
        )
    return pools


def _as_written(gpu: SnapshotGpu, facts: Facts) -> str:
    """Return a GPU's name where the catalog reads that rightly, and else its capability."""
    understood = find_gpu(gpu.name, facts).capability == gpu.compute_capability
    return gpu.name if understood else str(gpu.compute_capability)


def _origin(origins: Sequence[str]) -> str:
    return some_of(list(dict.fromkeys(origins)), 1)


def _about_floor(hosts: Sequence[Snapshot], drivers: Sequence[Dotted]) -> str | None:
    remarks = [f"the oldest of {len(hosts)} hosts, whose newest is {drivers[-1]}"] if len(drivers) > 1 else []
    if drivers and (silent := sum(host.driver is None for host in hosts)):
        remarks.append(f"{silent} of {len(hosts)} hosts did not tell theirs")
    return "; ".join(remarks) or None
