"""What a change of lock means for those who run it, the gravest first."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.hardware import Host
from envlock.model.lock import Lock
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.model.wording import all_of, plural, size_in_words
from envlock.rules.capabilities.check import answer_given, contents_of, host_links
from envlock.rules.capabilities.links import Case
from envlock.rules.capabilities.table import all_capabilities
from envlock.rules.code import how_it_runs
from envlock.rules.judge import findings_of
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.pool_changes import aligned

Kind = Literal[
    "driver-floor",
    "drivers-refused",
    "pool-lost",
    "pool-removed",
    "pool-added",
    "rollout-order",
    "library",
    "gpu-support",
    "capability-gained",
    "capability-lost",
    "size",
]

# The bytes that a host with the first lock's image fetches to get the second's; None if that is not known.
SizeEstimate = Callable[[Lock | None, Lock], int | None]


class Consequence(NamedTuple):
    kind: Kind
    message: str


def consequences(
    old: LockedSpec, new: LockedSpec, facts: Facts, bytes_to_fetch: SizeEstimate
) -> tuple[Consequence, ...]:
    old = aligned(old, new)
    return (
        *_driver_floor(old.lock.driver_floor, new.lock.driver_floor),
        *_refused_drivers(old, new, facts),
        *_pools(old, new, facts),
        *_libraries(old.lock, new.lock),
        *_gpu_support(old.lock, new.lock, facts),
        *_capabilities(old, new, facts),
        *_size(old.lock, new.lock, bytes_to_fetch),
    )


def _driver_floor(old: Dotted, new: Dotted) -> Iterator[Consequence]:
    if old != new:
        before, after = (old, new) if old.major == new.major else (old.major, new.major)
        verb = "rises" if new > old else "falls"
        yield Consequence("driver-floor", f"the driver floor {verb} from {before} to {after}")


def _refused_drivers(old: LockedSpec, new: LockedSpec, facts: Facts) -> Iterator[Consequence]:
    """Yield the drivers that the new base rules out.

    A base's gate can shut out drivers that are above the floor.
    """
    if old.lock.base == new.lock.base:
        return
    gpus = {host.gpu for host in old.lock.hosts} & {host.gpu for host in new.lock.hosts}
    above = [each.branch for each in facts.driver_branches if each.branch >= new.lock.driver_floor.major]

    def lost(host: Host) -> bool:
        return bool(first_error(new.stack, host, facts)) and not first_error(old.stack, host, facts)

    if refused := [str(b) for b in above if any(lost(Host(gpu, Dotted(str(b)), "any")) for gpu in gpus)]:
        yield Consequence(
            "drivers-refused", f"the new base rules out {plural('driver', len(refused))} {all_of(refused)}"
        )


def first_error(stack: Stack, host: Host, facts: Facts) -> Finding | None:
    """Return why the stack does not run on this host in particular."""
    findings = findings_of(stack._replace(hosts=(host,)), facts)
    return next((finding for finding in findings if finding.severity == "error" and finding.pool), None)


def _title(host: Host) -> str:
    return f"pool {host.pool} ({host.gpu.name})" if host.gpu else f"pool {host.pool}"


def _pools(old: LockedSpec, new: LockedSpec, facts: Facts) -> Iterator[Consequence]:
    before, after = ({(host.pool, host.gpu): host for host in side.lock.hosts} for side in (old, new))
    stack = new.stack
    for key, host in before.items():
        now = after.get(key)
        if problem := first_error(stack, now or host, facts):
            if not first_error(old.stack, host, facts):
                yield Consequence("pool-lost", f"{_title(host)} is lost: {problem.message}")
        elif now is None:
            yield Consequence(
                "pool-removed", f"{_title(host)} leaves the file, and could still run the image"
            )
        elif now.driver != host.driver and first_error(stack, host, facts):
            message = f"{_title(host)} must be on driver {now.driver} before it gets this image"
            yield Consequence("rollout-order", message)

    for key, host in after.items():
        if key not in before:
            yield Consequence("pool-added", f"{_title(host)} is added")


def library_versions(lock: Lock) -> dict[str, str | None]:
    """Return the versions of CUDA, cuDNN and NCCL: as locked where packages are, else as the catalog has
    them.
    """
    build = lock.torch_build
    if build is None:
        return {}
    locked = {name.rpartition("-cu")[0]: package.version for name, package in lock.packages.items()}
    return {
        "CUDA": str(build.cuda) if build.cuda else None,
        "cuDNN": locked.get("nvidia-cudnn") or build.cudnn,
        "NCCL": locked.get("nvidia-nccl") or build.nccl,
    }


def _libraries(old: Lock, new: Lock) -> Iterator[Consequence]:
    after = library_versions(new)
    for name, was in library_versions(old).items():
        if was and (now := after.get(name)) and now != was:
            short = [".".join(version.split(".")[:2]) for version in (was, now)]
            was, now = short if short[0] != short[1] else (was, now)
            yield Consequence("library", f"{name} {was} becomes {now}")


def _generations_served(lock: Lock, facts: Facts) -> list[str] | None:
    if not (lock.torch_build and (code := lock.torch_build.code)):
        return None
    served = (
        each.name for arch, each in facts.generations.items() if how_it_runs(code, arch, None, facts).runs
    )
    return [name for name in dict.fromkeys(served) if "Jetson" not in name]


def _gpu_support(old: Lock, new: Lock, facts: Facts) -> Iterator[Consequence]:
    before = _generations_served(old, facts)
    after = _generations_served(new, facts)
    if before is not None and after is not None:
        if dropped := [name for name in before if name not in after]:
            yield Consequence("gpu-support", f"torch no longer runs on {all_of(dropped)} GPUs")
        if added := [name for name in after if name not in before]:
            yield Consequence("gpu-support", f"torch now runs on {all_of(added)} GPUs")


def capability_replies(side: LockedSpec, host: Host, facts: Facts) -> dict[str, str]:
    """Return yes, no or unknown for each capability."""
    stack = side.stack
    contents = contents_of(side.spec, stack, facts, side.lock)
    general = host_links(stack, host, facts)
    return {
        capability.name: answer_given(
            Case(capability=capability, stack=stack, host=host, facts=facts, contents=contents), general
        ).reply
        for capability in all_capabilities(facts, side.spec.capabilities).values()
    }


def _replies_by_pool(side: LockedSpec, facts: Facts) -> dict[str, dict[str, str]]:
    """Return each capability's gravest reply among each pool's GPUs. Pools that run nothing are left out."""
    known: dict[Host, dict[str, str]] = {}
    replies: dict[str, dict[str, str]] = {}
    for host in side.lock.hosts:
        kind = host._replace(pool="any")
        if kind not in known:
            known[kind] = (
                {} if first_error(side.stack, kind, facts) else capability_replies(side, kind, facts)
            )
        for name, reply in known[kind].items():
            pools = replies.setdefault(name, {})
            pools[host.pool or ""] = min(reply, pools.get(host.pool or "", "yes"))  # no < unknown < yes
    return replies


def _capabilities(old: LockedSpec, new: LockedSpec, facts: Facts) -> Iterator[Consequence]:
    before = _replies_by_pool(old, facts)
    after = _replies_by_pool(new, facts)
    groups: dict[tuple[str, str], list[str]] = {}
    for name in (name for name in after if name in before):
        was = before[name]
        now = after[name]
        elsewhere = "yes" if "yes" in was.values() else "no"
        turns: dict[str, list[str]] = {}
        for pool, reply in now.items():
            if (reply == "yes") != (was.get(pool, elsewhere if reply == "yes" else reply) == "yes"):
                turns.setdefault(reply, []).append(pool)
        for reply, pools in turns.items():
            where = "" if len(pools) == len(now) else f" on {plural('pool', len(pools))} {all_of(pools)}"
            groups.setdefault((reply, where), []).append(name)

    for (reply, where), names in sorted(groups.items()):
        one = len(names) == 1
        if reply == "yes":
            verb = "becomes" if one else "become"
            yield Consequence("capability-gained", f"{all_of(names)} {verb} usable{where}")
        else:
            state = "usable" if reply == "no" else "known to be usable"
            yield Consequence(
                "capability-lost", f"{all_of(names)} {'is' if one else 'are'} no longer {state}{where}"
            )


def _size(old: Lock, new: Lock, bytes_to_fetch: SizeEstimate) -> Iterator[Consequence]:
    size = bytes_to_fetch(old, new)
    whole = bytes_to_fetch(None, new)
    if size and size >= 10**6:
        share = f" of {size_in_words(whole)}" if whole else ""
        aside = ", the base aside" if new.base.size is None and old.base_image != new.base_image else ""
        yield Consequence(
            "size", f"a host with the old image fetches about {size_in_words(size)}{share}{aside}"
        )
