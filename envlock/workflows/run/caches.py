"""Downloaded models and compiled kernels, kept on the host from one run to the next."""

import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from envlock.containers.mounts import Mount
from envlock.model.errors import SurroundingsError
from envlock.model.identity import digest_of
from envlock.project import LockedProject
from envlock.system.settings import home
from envlock.workflows.run.extras import Extras

_INSIDE = "/run/envlock/cache"
_HOME_INSIDE = PurePosixPath("/home/envlock")


class Cache(NamedTuple):
    """`variable` tells a tool where its cache is. So do those in `also`, and else it is `usual` in the home.

    `on_host` is where the same tool would keep it on this machine.
    """

    name: str
    variable: str
    on_host: Path | None
    usual: str | None = None
    also: tuple[str, ...] = ()
    is_compiled: bool = False


def with_caches(
    extras: Extras,
    project: LockedProject,
    own_folder: Path,
    *,
    use_the_hosts: bool = True,
    compiled: bool = True,
) -> Extras:
    """Add each cache that the user has not placed: the host's own if it exists, or one in `own_folder`.

    Without `compiled`, only the caches of downloads are added.
    """
    mounts = []
    env = {}
    for cache in _caches():
        if _is_placed(cache, extras, project) or (cache.is_compiled and not compiled):
            continue

        folder = own_folder / cache.name
        if use_the_hosts and cache.on_host and cache.on_host.is_dir():
            folder = cache.on_host
        # These hold libraries that were linked for one system and one Python, which their keys do not tell.
        if cache.is_compiled:
            folder /= f"envlock-{_toolchain_of(project)}"

        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as problem:
            fix = f"make it writable, or set {cache.variable} under run.env"
            raise SurroundingsError(f"cannot keep a cache in {folder}: {problem.strerror}", fix) from None
        env[cache.variable] = f"{_INSIDE}/{cache.name}"
        mounts.append(Mount(folder.resolve(), env[cache.variable]))
    return extras.below(mounts, env)


def _caches() -> list[Cache]:
    caches = _folder("XDG_CACHE_HOME") or home() / ".cache"
    hugging_face = _folder("HF_HOME") or caches / "huggingface"
    hub = _folder("HF_HUB_CACHE") or hugging_face / "hub"
    datasets = _folder("HF_DATASETS_CACHE") or hugging_face / "datasets"
    torch = _folder("TORCH_HOME") or caches / "torch"
    triton = _folder("TRITON_CACHE_DIR") or (_folder("TRITON_HOME") or home()) / ".triton" / "cache"

    above = ("HF_HOME", "XDG_CACHE_HOME")
    return [
        # The host's HF_HOME holds its access token, so only the folders below it are shared.
        Cache("huggingface", "HF_HOME", None, ".cache/huggingface", above),
        Cache("hub", "HF_HUB_CACHE", hub, ".cache/huggingface/hub", (*above, "HUGGINGFACE_HUB_CACHE")),
        Cache("datasets", "HF_DATASETS_CACHE", datasets, ".cache/huggingface/datasets", above),
        Cache("torch", "TORCH_HOME", torch, ".cache/torch", ("XDG_CACHE_HOME",)),
        Cache("triton", "TRITON_CACHE_DIR", triton, ".triton/cache", ("TRITON_HOME",), is_compiled=True),
        Cache("inductor", "TORCHINDUCTOR_CACHE_DIR", _folder("TORCHINDUCTOR_CACHE_DIR"), is_compiled=True),
    ]


def _folder(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None


def _is_placed(cache: Cache, extras: Extras, project: LockedProject) -> bool:
    """Say whether the user has given a cache a place: by a variable, or by a mount where it usually is."""
    if any(name in extras.env or name in project.spec.image.env for name in (cache.variable, *cache.also)):
        return True
    if cache.usual is None:
        return False
    return any((_HOME_INSIDE / cache.usual).is_relative_to(mount.target) for mount in extras.mounts)


def _toolchain_of(project: LockedProject) -> str:
    lock = project.lock
    return digest_of(f"{lock.base_image} {lock.platform} {lock.python}").removeprefix("sha256:")[:12]
