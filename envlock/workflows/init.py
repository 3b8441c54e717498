"""Write a first file, from flags, this host, or what a team already has."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.containers.engine import Engine
from envlock.fleet.inventories import GpuNames, why_unknown
from envlock.fleet.pasted.values import one_line
from envlock.fleet.pools import DerivedPool, derive_pools, pool_name
from envlock.fleet.this_host import look_at_gpus
from envlock.history.saving import save_text
from envlock.image.base.config import base_from_config
from envlock.importers.dockerfile.stages import BuildOptions
from envlock.importers.first_file import first_file
from envlock.importers.installs import is_exact
from envlock.importers.merge import TOPICS, merge
from envlock.importers.own_code import settle_own_code
from envlock.importers.projects import own_project_in
from envlock.importers.reading import Clue, Reading
from envlock.importers.sources import ImportOptions, read_any
from envlock.lockfile.disk import DEFAULT_FILE, document_or_none, raw_text
from envlock.lockfile.document import parse_document
from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, gap, in_order, note, verdict_of
from envlock.model.hardware import DEFAULT_PLATFORM, Host, Platform, parse_platform
from envlock.model.snapshot import Snapshot
from envlock.model.spec import parse_name
from envlock.model.stack import Stack
from envlock.model.versions import Dotted, parse_driver
from envlock.model.wording import some_of
from envlock.project import STATE_DIR, File
from envlock.rules.judge import judge
from envlock.rules.names.gpus import find_gpu, unknown_gpu
from envlock.rules.names.images import describe_image, image_of_cuda
from envlock.rules.names.torch import find_build
from envlock.system.files import exclusive, write_atomically
from envlock.system.settings import Settings, load_settings


class Value(NamedTuple):
    key: Annotated[str, Key("base, platform, cuda, glibc, python, torch, suffix or arch_list.")]
    value: Annotated[str | None, Key("Null where it cannot be told; `remark` then says why.")]
    origin: str
    remark: str | None


class Initialised(NamedTuple):
    """The verdict is on the stack as it stands today. The file is written whatever it is."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    file: str
    written: bool
    pools: tuple[DerivedPool, ...]
    values: tuple[Value, ...]
    packages: tuple[str, ...]
    text: str


def init(
    file: File = DEFAULT_FILE,
    *,
    gpus: Sequence[str] = (),
    driver: str | None = None,
    sources: Sequence[File] = (),
    name: str | None = None,
    platform: str | None = None,
    build_args: Mapping[str, str] = EMPTY,
    target: str | None = None,
    context: File | None = None,
    extras: Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    settings: Settings | None = None,
) -> Initialised:
    """Write a commented file. With no GPU in `gpus` or `sources`, this host's are used."""
    path = Path(file)
    if not dry_run:
        _refuse_to_overwrite(path, force)
    facts = Catalog.load(path.parent / STATE_DIR)
    floor = parse_driver(driver) if driver else None
    pools = _flagged_pools(gpus, facts)
    chosen = parse_platform(platform) if platform else _platform_of(gpus, facts)
    flag = "--platform" if platform else "--gpu"
    readings = [Reading({"platform": Clue(chosen, flag)})] if chosen else []
    if sources:
        build = BuildOptions(build_args, target, Path(context) if context else None)
        how = ImportOptions(
            facts=facts,
            platform=chosen or DEFAULT_PLATFORM,
            find_engine=cache(lambda: _engine(settings)),
            build=build,
            extras=extras,
        )
        readings += [reading for source in sources for reading in read_any(str(source), how)]
    if not gpus and not any(_is_a_host(host) for reading in readings for _, host in reading.hosts):
        readings += _this_host(facts, required=not sources)
    if not sources:
        readings.append(own_project_in(path.parent, extras))

    reading, findings = merge(readings)
    packages = tuple(clue.value for clue in reading.packages.values() if clue.value)
    settle_own_code(reading, path.parent)
    pools = _with_drivers(_all_pools(pools, reading, facts), reading, floor)
    stack = _as_it_stands(pools, reading, facts)
    text = first_file(parse_name(name) if name else _folder_name(path), pools, reading, stack.base)
    if pools:
        parse_document(text, str(path))
    if not dry_run:
        _write(path, text, force)

    judgement = judge(stack, facts)
    everything = in_order(
        (*judgement.findings, *findings, *_about_hosts(reading, pools, bool(gpus)), *_about_left_out(reading))
    )
    return Initialised(
        verdict=verdict_of(everything),
        findings=everything,
        not_checked=judgement.not_checked,
        file=str(path),
        written=not dry_run,
        pools=tuple(pools),
        values=tuple(
            Value(key=key, value=clue.value, origin=clue.origin, remark=clue.remark)
            for key in TOPICS
            if (clue := reading.clues.get(key))
        ),
        packages=packages,
        text=text,
    )


def _refuse_to_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise InputError("it is a folder", "name a file with -f", file=str(path))
    if path.exists() and not force:
        fix = "name another file with -f, see the text with --dry-run, or replace it with --force"
        raise InputError("it exists already, and was left alone", fix, file=str(path))


def _write(path: Path, text: str, force: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(path.resolve().parent):
        _refuse_to_overwrite(path, force)
        if (old := raw_text(path)) is not None:
            save_text(path, old, document_or_none(old, str(path), path), "init")
        write_atomically(path, text)


def _folder_name(path: Path) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", path.resolve().parent.name.lower()[:60])) or "env"


def _engine(settings: Settings | None) -> Engine | None:
    try:
        return Engine.find(settings or load_settings())
    except SurroundingsError:
        return None


def _flagged_pools(names: Iterable[str], facts: Facts) -> list[DerivedPool]:
    pools: list[DerivedPool] = []
    for name in dict.fromkeys(one_line(part) for each in names for part in each.split(",")):
        gpu = find_gpu(name, facts)
        if gpu.capability is None and gpu.vendor == "NVIDIA":
            raise unknown_gpu(name, facts)
        pools.append(
            DerivedPool(
                name=pool_name(gpu, (pool.name for pool in pools)), gpus=(name,), driver=None, origin="--gpu"
            )
        )
    return pools


def _platform_of(names: Iterable[str], facts: Facts) -> Platform | None:
    """Return the platform that the GPUs' names fix, if they do.

    Some products, such as GH200, come with their CPU.
    """
    fixed = {find_gpu(name, facts).platform for name in names} - {None}
    return fixed.pop() if len(fixed) == 1 else None


def _is_a_host(host: Snapshot) -> bool:
    return bool(host.gpus or host.driver or host.findings)


def _this_host(facts: Facts, required: bool) -> list[Reading]:
    host = GpuNames(facts).complete(look_at_gpus("auto"))
    if host.gpus:
        clues = {"platform": Clue(host.platform, "this host")} if host.platform else {}
        return [Reading(clues, hosts=[("this host", host)])]
    if required:
        why = host.findings[0].message if host.findings else "no NVIDIA GPU was found"
        raise SurroundingsError(
            f"on this host, {why}", "name your GPUs: envlock init --gpu A100 --driver 535"
        )
    return []


def _all_pools(flagged: list[DerivedPool], reading: Reading, facts: Facts) -> list[DerivedPool]:
    return flagged + derive_pools(reading.hosts, facts, taken=[pool.name for pool in flagged])


def _with_drivers(pools: list[DerivedPool], reading: Reading, given: Dotted | None) -> list[DerivedPool]:
    """Give the pools their drivers.

    --driver holds for every pool. A paste that shows a driver and no known GPU serves the named GPUs.
    """
    if given:
        return [pool._replace(driver=given, driver_origin="--driver", remark=None) for pool in pools]
    lone = [
        (h.driver, origin)
        for origin, h in reading.hosts
        if h.driver and not any(g.compute_capability for g in h.gpus)
    ]
    oldest, origin = min(lone, default=(None, None))
    return [
        pool._replace(driver=oldest, driver_origin=origin) if pool.origin == "--gpu" else pool
        for pool in pools
    ]


def _as_it_stands(pools: list[DerivedPool], reading: Reading, facts: Facts) -> Stack:
    platform = parse_platform(reading.value("platform") or DEFAULT_PLATFORM)
    image, cuda, version, suffix, python, glibc = map(
        reading.value, ("base", "cuda", "torch", "suffix", "python", "glibc")
    )
    base = describe_image(image, platform, facts) if image else None
    if base and reading.image_config:
        base = base_from_config(base, reading.image_config, facts)
    if cuda and not (base and base.cuda):
        base = base._replace(cuda=Dotted(cuda)) if base else image_of_cuda(Dotted(cuda), platform, facts)

    release = Dotted(version) if version and is_exact(version) else None
    return Stack(
        hosts=tuple(
            Host(find_gpu(name, facts), driver, pool.name)
            for pool in pools
            for name in pool.gpus
            for driver in dict.fromkeys((pool.driver, *pool.drivers))
        ),
        platform=platform,
        base=base,
        torch=find_build(release, suffix, platform, facts) if suffix else None,
        python=Dotted(python) if python else None,
        glibc=Dotted(glibc) if glibc and not base else None,
        builds_extension=bool(reading.extensions and base and base.variant == "devel"),
        arch_list=reading.value("arch_list"),
    )


def _about_left_out(reading: Reading) -> Iterator[Finding]:
    if reading.left_out:
        names = some_of(list(dict.fromkeys(str(clue.value) for clue in reading.left_out)))
        yield note("not-carried-over", "image", f"not carried over: {names}", "the end of the file says why")


def _about_hosts(reading: Reading, pools: list[DerivedPool], named: bool) -> Iterator[Finding]:
    for origin, host in reading.hosts:
        for gpu in host.gpus:
            if gpu.compute_capability is None and not named:
                message = f"{why_unknown(gpu.name)}, and it is in no pool ({origin})"
                yield gap(
                    "gpu-name-unknown", "hardware", message, "name it with --gpu, or give `nvidia-smi -L`"
                )
        for finding in host.findings:
            if finding.code not in ("gpu-name-unknown", "lock-unused"):
                yield finding._replace(message=f"{origin}: {finding.message}")

    if not pools:
        fix = "fill in `gpus`, or run it again with --gpu, or with --from and a host's nvidia-smi output"
        yield gap("pools-unknown", "hardware", "none of the files that were read names a GPU to run on", fix)
