"""How one host differs from the lock. Whether the image runs there is for the rules to say."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.fleet.inventories import why_unknown
from envlock.fleet.pools import gpu_of, pool_of
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, verdict_of
from envlock.model.hardware import Host, Platform
from envlock.model.lock import Lock
from envlock.model.snapshot import Snapshot, SnapshotGpu
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.model.wording import some_of
from envlock.rules.judge import judge


class Locked(NamedTuple):
    """What hosts are held against. `names` are the tags, ids and digests of the lock's image."""

    lock: Lock
    stack: Stack
    lock_id: str
    names: tuple[str, ...]


class Departure(NamedTuple):
    """A finding, whose fix is the action to take, and what follows from it."""

    finding: Finding
    consequence: str


_FAILS = "the image fails there"
_UNKNOWN = "whether the image runs there is not known"
_UNPROVEN = "what runs there is not what was locked and validated"


def of_hardware(
    seen: SnapshotGpu,
    driver: Dotted | None,
    stated: str | None,
    platform: Platform | None,
    locked: Locked,
    facts: Facts,
) -> tuple[str | None, list[Departure]]:
    """Return the pool of a GPU under a driver, and its departures."""
    gpu = gpu_of(seen, facts)
    if gpu.capability is None and gpu.vendor == "NVIDIA":
        fix = "give the host's `envlock snapshot`, or a compute_cap column"
        return None, [Departure(gap("gpu-name-unknown", "hardware", why_unknown(seen.name), fix), _UNKNOWN)]

    pool = pool_of(gpu, driver, locked.stack.hosts, stated)
    host = Host(gpu._replace(platform=platform or gpu.platform), driver, pool.pool if pool else None)
    found = _judged(host, pool, locked, facts)
    outcome = {"works": "no conflict with the image", "fails": _FAILS, "unknown": _UNKNOWN}[verdict_of(found)]
    departures = [Departure(finding, _consequence(finding)) for finding in found]
    if driver is None:
        missing = gap(
            "driver-unknown", "driver", "the driver is not told", "give the host's `envlock snapshot`"
        )
        outcome = _FAILS if outcome == _FAILS else _UNKNOWN
        departures.append(Departure(missing._replace(pool=host.pool), _UNKNOWN))
    if pool is None:
        fix = "add it to a pool and run `envlock solve`, or keep these jobs off it"
        stray = error(
            "gpu-in-no-pool", "hardware", f"{gpu.name} ({gpu.capability or gpu.vendor}) is in no pool", fix
        )
        departures.insert(0, Departure(stray, f"{outcome}, and no solve or validation considers it"))
    elif driver and pool.driver and not driver.reaches(pool.driver):
        message = f"driver {driver} is below the pool's floor, {pool.driver}"
        fix = f"upgrade the driver to {pool.driver} or later, or lower the pool's `driver` and solve again"
        if outcome == _FAILS:
            # The rules' own fixes would change the image, and here it is the host that is out of line.
            return host.pool, [each._replace(finding=each.finding._replace(fix=fix)) for each in departures]
        below = error("driver-below-floor", "driver", message, fix)._replace(pool=pool.pool)
        departures.insert(0, Departure(below, f"{outcome}, but the next solve may choose one that does not"))
    return host.pool, departures


def _judged(host: Host, pool: Host | None, locked: Locked, facts: Facts) -> list[Finding]:
    """Return the rules' errors and gaps for the host, and the warnings that its pool was not locked with."""
    expected = judge(locked.stack._replace(hosts=(pool,) if pool else ()), facts).findings
    known = {finding.code for finding in expected}
    return [
        finding
        for finding in judge(locked.stack._replace(hosts=(host,)), facts).findings
        if finding.severity == "error"
        or finding.undecided
        or (finding.severity == "warning" and finding.code not in known)
    ]


def _consequence(finding: Finding) -> str:
    if finding.severity == "error":
        return _FAILS
    return _UNKNOWN if finding.undecided else "the image runs there, with this limit"


def of_report(host: Snapshot) -> Iterator[Departure]:
    """Yield what went wrong when the host was looked at."""
    problems = [finding for finding in host.findings if finding.severity == "error" or finding.undecided]
    for finding in problems:
        yield Departure(finding, "GPU jobs fail there" if finding.severity == "error" else _UNKNOWN)
    if not host.gpus and not problems:
        yield Departure(
            gap("no-gpu", "hardware", "no GPU is told", "give the host's `envlock snapshot`"), _UNKNOWN
        )


def of_image(image: str | None, image_lock_id: str | None, locked: Locked) -> Iterator[Departure]:
    fix = f"deploy {locked.names[0]}"
    if image_lock_id:
        if image_lock_id != locked.lock_id:
            other = image_lock_id.removeprefix("sha256:")[:12]
            built = "was not built by envlock" if other == "none" else f"was built from another lock, {other}"
            yield Departure(
                error("image-differs", "image", f"{image or 'its image'} {built}", fix), _UNPROVEN
            )
    elif image and not any(f"/{image}".endswith((f"/{name}", f"@{name}")) for name in locked.names):
        tag = image.rpartition(":")[2]
        if len(tag) == 12 and not tag.strip("0123456789abcdef"):
            yield Departure(
                error("image-differs", "image", f"{image} is not the lock's image", fix), _UNPROVEN
            )
        else:
            message = f"the name {image} is none that the lock's image is known by"
            unsure = gap("image-unknown", "image", message, f"run `envlock snapshot --image` there, or {fix}")
            yield Departure(unsure, "it may be another image")


def of_packages(host: Snapshot, locked: Locked) -> Iterator[Departure]:
    lock = locked.lock
    fix = f"run the lock's image, {locked.names[0]}, and install nothing on top of it"
    build = lock.torch_build
    torch = host.torch
    if build and torch:
        release, _, local = torch.version.partition("+")
        other_build = (torch.cuda and torch.cuda != build.cuda) or local not in ("", build.suffix)
        if release.partition(".post")[0] != str(build.version) or other_build:
            cuda = f" for CUDA {torch.cuda}" if torch.cuda and not local else ""
            message = f"torch is {torch.version}{cuda}, not {build.label}"
            yield Departure(error("torch-differs", "framework", message, fix), _UNPROVEN)
    if host.python and lock.python and (torch or host.packages) and host.python.series != lock.python.series:
        message = f"Python is {host.python.series}, not {lock.python.series}"
        yield Departure(error("python-differs", "python", message, fix), _UNPROVEN)
    if changes := list(_changes(host.packages, host.all_packages, lock)):
        yield Departure(error("packages-differ", "python", some_of(changes), fix), _UNPROVEN)


def _changes(packages: Mapping[str, str], complete: bool, lock: Lock) -> Iterator[str]:
    for name, entry in lock.packages.items():
        have = packages.get(name)
        if have is None:
            if complete:
                yield f"{name} is missing"
        elif name != "torch" and have not in (entry.version, entry.version.partition("+")[0]):
            yield f"{name} is {have}, not {entry.version}"
    if complete and lock.packages:
        built = {"pip", "setuptools", "wheel", *(extension.name for extension in lock.extensions.sources)}
        yield from (
            f"{name} is not locked" for name in packages if name not in lock.packages and name not in built
        )
