"""What a new generation of GPU asks of a team: build flags, libraries, precision and new measurements."""

from collections.abc import Iterator
from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.tables.capabilities import PrecisionDefault
from envlock.model.wording import all_of
from envlock.rules.arch_list import cmake_architectures, expand, gencode_flags
from envlock.rules.code import how_it_runs
from envlock.rules.framework import torch_run
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.consequences import capability_replies, library_versions

_RUNS = {
    "native": "has machine code for {gpu}",
    "earlier-minor": "runs on {gpu} with its {target} code",
    "ptx": "reaches {gpu} only through PTX, which is compiled at start and may be slow",
}


class Migration(NamedTuple):
    gpu: str
    generation: str
    capability: Arch
    build_flags: tuple[str, ...]
    libraries: tuple[str, ...]
    precision_defaults: tuple[str, ...]
    measure_again: tuple[str, ...]


def migrations(old: LockedSpec, new: LockedSpec, facts: Facts) -> tuple[Migration, ...]:
    """Return a migration for each compute capability that the fleet gains."""
    had = {host.gpu.capability for host in old.lock.hosts if host.gpu}
    found: dict[Arch, Migration] = {}
    for host in new.lock.hosts:
        if host.gpu and (arch := host.gpu.capability) and arch not in had and arch not in found:
            generation = facts.generations.get(arch)
            found[arch] = Migration(
                gpu=host.gpu.name,
                generation=generation.name if generation else arch.sm,
                capability=arch,
                build_flags=tuple(_build_flags(old, new, arch, facts)),
                libraries=tuple(_libraries(new, host, arch, facts)),
                precision_defaults=tuple(_precision(old, new, host, arch, facts)),
                measure_again=tuple(_measurements(host.gpu.name, host.pool)),
            )
    return tuple(found.values())


def _build_flags(old: LockedSpec, new: LockedSpec, arch: Arch, facts: Facts) -> Iterator[str]:
    before = old.lock.arch_list
    after = new.lock.arch_list
    if after:
        code = expand(after, new.lock.torch, facts)
        yield f'TORCH_CUDA_ARCH_LIST="{after}"' + (f' (it was "{before}")' if before != after else "")
        yield f"nvcc: {gencode_flags(code)}"
        yield f'CMAKE_CUDA_ARCHITECTURES="{cmake_architectures(code)}"'
    if before:
        run = how_it_runs(expand(before, old.lock.torch, facts), arch, None, facts)
        if run.mode == "ptx":
            yield f"rebuild what was compiled with the old list: it reaches {arch.sm} only through PTX"
        elif not run.runs:
            yield f"rebuild what was compiled with the old list: it has no code for {arch.sm}"


def _libraries(new: LockedSpec, host: Host, arch: Arch, facts: Facts) -> Iterator[str]:
    if (torch := new.lock.torch_build) and (run := torch_run(new.stack, host, facts)):
        how = _RUNS.get(run.mode, "is not known to run on {gpu}")
        yield f"torch {torch.label} " + how.format(gpu=arch.sm, target=run.target and run.target.sm)
    if known := [f"{name} {version}" for name, version in library_versions(new.lock).items() if version]:
        yield f"it brings {all_of(known)}"
    if first := min((cuda for cuda, kit in facts.toolkits.items() if arch in kit.targets), default=None):
        since = f"CUDA {first} or later" if first > min(facts.toolkits) else f"a CUDA that has {arch.sm}"
        yield f"other binaries need code for {arch.sm}, from {since}: `envlock inspect PATH --gpu {arch}`"
    if (generation := facts.generations.get(arch)) and generation.first_branch:
        yield f"the GPU needs driver {generation.first_branch} or later; the image, {new.lock.driver_floor}"


def _precision(old: LockedSpec, new: LockedSpec, host: Host, arch: Arch, facts: Facts) -> Iterator[str]:
    earlier = [each.gpu.capability for each in old.lock.hosts if each.gpu and each.gpu.capability]
    for row in facts.table(PrecisionDefault) if new.lock.torch else ():
        since = row.from_capability or Arch(0, 0)
        if arch >= since:
            news = "as on the present GPUs" if earlier and min(earlier) >= since else "new with this GPU"
            yield f"{row.setting} is {row.effect}" + (f" ({news})" if row.from_capability else "")

    kinds = {each._replace(pool=None) for each in old.lock.hosts}
    had = {
        name
        for each in kinds
        for name, reply in capability_replies(old, each, facts).items()
        if reply == "yes"
    }
    now = capability_replies(new, host, facts)
    if gained := [name for name, reply in now.items() if reply == "yes" and name not in had]:
        yield f"newly usable, where the code asks for them: {all_of(gained)}"
    if lost := [name for name, reply in now.items() if reply != "yes" and name in had]:
        yield f"not to be relied on here: {all_of(lost)}"


def _measurements(gpu: str, pool: str | None) -> Iterator[str]:
    yield f"numbers: {gpu}'s need not be bit-identical; `envlock promote pool` holds them to a tolerance"
    yield f"step time: no other model's counts; run `envlock record NAME --baseline` in pool {pool}"
    yield f"kernels: `envlock validate` warns if {gpu} runs an older generation's, or compiles PTX at start"
    yield "whatever was tuned on the present GPUs: batch size, memory headroom and the speed between nodes"
