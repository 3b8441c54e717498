"""What moved between two locks, sorted into elements: `gpu`, `driver`, `image`, `torch`, `python`, `arch`,
and each other package by name. What moved only because an element did is listed under that element."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envlock.lockfile.writer import toml_value
from envlock.model.archs import Arch
from envlock.model.bases import Base
from envlock.model.hardware import Host
from envlock.model.identity import image_contents, lock_id, withhold_secrets
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.secrets import without_credentials
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted

STACK_ELEMENTS = ("gpu", "driver", "image", "torch", "python", "arch")
_COMPANIONS = ("torch", "torchvision", "torchaudio")
_BUNDLED = ("nvidia-", "cuda-", "triton", "pytorch-triton")


class LockedSpec(NamedTuple):
    spec: Spec
    lock: Lock

    @property
    def stack(self) -> Stack:
        return self.lock.stack(self.spec)


class Change(NamedTuple):
    """`old` is None for something added, `new` for something removed."""

    name: str
    old: str | None
    new: str | None


class Move(NamedTuple):
    """One element's own changes, and those that follow from them."""

    element: str
    changes: tuple[Change, ...]
    bound: tuple[Change, ...] = ()


class PoolState(NamedTuple):
    gpus: tuple[str, ...]
    driver: Dotted | None


def pools_of(hosts: Iterable[Host]) -> dict[str, PoolState]:
    pools: dict[str, PoolState] = {}
    for host in hosts:
        known = pools.get(host.pool or "", PoolState((), host.driver))
        gpus = {*known.gpus, host.gpu.name} if host.gpu else known.gpus
        pools[host.pool or ""] = known._replace(gpus=tuple(sorted(gpus)))
    return pools


def gpu_key(name: str) -> str:
    return str(Arch.match(name) or re.sub(r"[\W_]+", "", name.lower()))


def aligned(old: LockedSpec, new: LockedSpec) -> LockedSpec:
    """Return the old side in the new one's words: respelling a GPU, or renaming a pool, moves nothing."""
    spelt = {gpu_key(host.gpu.name): host.gpu for host in new.lock.hosts if host.gpu}
    hosts = [h._replace(gpu=spelt.get(gpu_key(h.gpu.name), h.gpu)) if h.gpu else h for h in old.lock.hosts]
    before = pools_of(hosts)
    after = pools_of(new.lock.hosts)
    arrivals: dict[tuple[str, ...], list[str]] = {}
    for name in reversed([name for name in after if name not in before]):
        arrivals.setdefault(after[name].gpus, []).append(name)

    gone = [name for name in before if name not in after]
    names = {name: arrivals[before[name].gpus].pop() for name in gone if arrivals.get(before[name].gpus)}
    pools = tuple(pool._replace(name=names.get(pool.name, pool.name)) for pool in old.spec.pools)
    renamed = tuple(host._replace(pool=names.get(host.pool or "", host.pool)) for host in hosts)
    return LockedSpec(old.spec._replace(pools=pools), old.lock._replace(hosts=renamed))


def moves(old: LockedSpec, new: LockedSpec) -> tuple[Move, ...]:
    gpus, drivers = _pool_changes(aligned(old, new).lock.hosts, new.lock.hosts)
    own = {
        "gpu": gpus,
        "driver": drivers,
        "image": _image_changes(old, new),
        "torch": _changed("torch", torch_label(old.lock), torch_label(new.lock)),
        "python": _changed("python", old.lock.python, new.lock.python),
    }
    bound: dict[str, list[Change]] = {}

    def place(changes: list[Change], causes: Iterable[str], element: str) -> None:
        cause = next((cause for cause in causes if own.get(cause)), None)
        (bound.setdefault(cause, []) if cause else own.setdefault(element, [])).extend(changes)

    arch_list = _changed("arch list", old.lock.arch_list, new.lock.arch_list)
    asked = [(side.spec.build.arch_list, side.spec.build.arch_policy) for side in (old, new)]
    place(arch_list, ("gpu", "torch") if asked[0] == asked[1] else (), "arch")
    place(
        _base_changes("build stage", old.lock.builder, new.lock.builder), ("torch", "image", "arch"), "image"
    )
    if not (old.lock.stack_only or new.lock.stack_only):
        place(_python_build_changes(old.lock, new.lock), ("python", "image"), "python")
        place(_input_changes(old.lock, new.lock), ("image", "python", "torch"), "image")
        own["image"] += _extension_changes(old.lock, new.lock)

    for name, change, cause in _package_changes(old, new, bool(own["torch"]), bool(own["python"])):
        (own if cause == name else bound).setdefault(cause, []).append(change)

    moved = [name for name in dict.fromkeys([*own, *bound]) if own.get(name) or bound.get(name)]
    if not moved:
        return _unexplained(old, new)
    order = [name for name in STACK_ELEMENTS if name in moved] + sorted(set(moved) - set(STACK_ELEMENTS))
    return tuple(Move(name, tuple(own.get(name, ())), tuple(bound.get(name, ()))) for name in order)


def torch_label(lock: Lock) -> str | None:
    return lock.torch_build.label if lock.torch_build else None


def _changed(name: str, old: object, new: object) -> list[Change]:
    if old == new:
        return []
    return [Change(name, str(old) if old else None, str(new) if new else None)]


def _pool_changes(old_hosts: Iterable[Host], new_hosts: Iterable[Host]) -> tuple[list[Change], list[Change]]:
    old = pools_of(old_hosts)
    new = pools_of(new_hosts)
    gpus = []
    drivers = []
    for name in {**old, **new}:
        before = old.get(name)
        after = new.get(name)
        gpus += _changed(f"pool {name}", before and ", ".join(before.gpus), after and ", ".join(after.gpus))
        if before and after:
            drivers += _changed(f"pool {name}", before.driver, after.driver)
    return gpus, drivers


def _short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def _base_changes(name: str, old: Base | None, new: Base | None) -> list[Change]:
    if not old or not new or old.image != new.image:
        return _changed(name, old and old.image, new and new.image)
    pins = [_short(base.digest or base.local_id) for base in (old, new)]
    return _changed(f"{name} digest", *pins) if all(pins) else []


def _image_changes(old: LockedSpec, new: LockedSpec) -> list[Change]:
    before = _recipe(old)
    after = _recipe(new)
    return [
        *_base_changes("base", old.lock.base_facts, new.lock.base_facts),
        *_changed("platform", old.lock.platform, new.lock.platform),
        *(change for key in {**before, **after} for change in _changed(key, before.get(key), after.get(key))),
    ]


def _recipe(side: LockedSpec) -> dict[str, str]:
    """Return the keys at the top of the file that go into the image as they stand."""
    manifest = image_contents(withhold_secrets(side.spec), side.lock._replace(packages={}))
    keys = {f"{table}.{key}": value for table in ("image", "build") for key, value in manifest[table].items()}
    if side.spec.build.extensions:
        keys["build.extensions"] = tuple(map(without_credentials, side.spec.build.extensions))
    return {key: toml_value(value) for key, value in {"name": side.spec.name, **keys}.items()}


def _extension_changes(old: Lock, new: Lock) -> list[Change]:
    before, after = (
        {item.name: f"{item.version or 'source'} ({item.sha256[:8]})" for item in lock.extensions.sources}
        for lock in (old, new)
    )
    both = [name for name in before if name in after]
    return [change for name in both for change in _changed(f"extension {name}", before[name], after[name])]


def _python_build_changes(old: Lock, new: Lock) -> list[Change]:
    builds = [
        lock.build.python and f"{lock.build.python.version} ({lock.build.python.release})"
        for lock in (old, new)
    ]
    return _changed("standalone Python", *builds) if all(builds) else []


def _input_changes(old: Lock, new: Lock) -> list[Change]:
    changes = _changed("uv", *(lock.build.uv and lock.build.uv.version for lock in (old, new)))
    if not (old.build.pending or new.build.pending):
        before, after = ({package.name: package.version for package in lock.build.apt} for lock in (old, new))
        for name in sorted({*before, *after}):
            changes += _changed(f"apt {name}", before.get(name), after.get(name))
    return changes


def _package_change(name: str, old: LockedPackage | None, new: LockedPackage | None) -> Change | None:
    if not old or not new or old.version != new.version:
        return Change(name, old and old.version, new and new.version)
    if old.sha256 == new.sha256:
        return None
    return Change(name, *(f"{package.version} (file {package.sha256[:8]})" for package in (old, new)))


def requirements_of(spec: Spec) -> dict[str, tuple[str, ...]]:
    by_name: dict[str, tuple[str, ...]] = {}
    for requirement in sorted(set(spec.python.packages)):
        name = requirement_name(requirement)
        by_name[name] = (*by_name.get(name, ()), requirement)
    return by_name


def _package_changes(
    old: LockedSpec, new: LockedSpec, torch_moved: bool, python_moved: bool
) -> Iterator[tuple[str, Change, str]]:
    """Yield each package that changed, with the element that it changed for."""
    asked = [requirements_of(side.spec) for side in (old, new)]
    if old.lock.stack_only or new.lock.stack_only:
        for name in sorted({*asked[0], *asked[1]}):
            for change in _changed(name, *(", ".join(side.get(name, ())) for side in asked)):
                yield name, change, "torch" if name in _COMPANIONS and torch_moved else name
        return

    before = old.lock.packages
    after = new.lock.packages
    both = {name: [p for p in (before.get(name), after.get(name)) if p] for name in sorted({*before, *after})}
    changes = {name: _package_change(name, before.get(name), after.get(name)) for name in both}
    requested = {*asked[0], *asked[1]}
    causes: dict[str, str | None] = {}

    def cause_of(name: str) -> str | None:
        """Return the element that moved this package or, for one that stayed, whose extras were
        asked anew.
        """
        if name not in causes:
            causes[name] = None  # Packages may require one another.
            causes[name] = find_cause(name)
        return causes[name]

    def find_cause(name: str) -> str | None:
        if not changes.get(name):
            return name if asked[0].get(name) != asked[1].get(name) else None
        sides = both[name]
        versions = {package.version for package in both[name]}
        rebuilt = len(sides) == 2 and len(versions) == 1
        of_torch = any(package.via_torch for package in sides)
        family = of_torch and (name in _COMPANIONS or name.startswith(_BUNDLED))
        if family and (torch_moved or (len(sides) == 2 and not (rebuilt and python_moved))):
            return "torch"
        if rebuilt and (python_moved or old.lock.platform != new.lock.platform):
            return "python" if python_moved else "image"
        if torch_moved and (rebuilt or (of_torch and name not in requested)):
            return "torch"
        if name in requested:
            return name
        parents = (cause_of(parent) for package in sides for parent in package.via)
        return next(filter(None, parents), "python" if python_moved and len(sides) == 1 else name)

    for name, found in changes.items():
        if found and not (name == "torch" and torch_moved):
            yield name, found, cause_of(name) or name


def _unexplained(old: LockedSpec, new: LockedSpec) -> tuple[Move, ...]:
    """Return a move of the image for locks that differ in something that no element covers.

    Two complete locks of different images never compare as equal, whatever they differ in.
    """
    locks = (old.lock, new.lock)
    if any(
        lock.stack_only or lock.build.pending or not (lock.base_digest or lock.base.local_id)
        for lock in locks
    ):
        return ()
    changes = _changed("lock id", *(_short(lock_id(*side)) for side in (old, new)))
    return (Move("image", tuple(changes)),) if changes else ()
