"""Pinning a base, learning what it really is, and noticing when its tag has changed."""

from contextlib import suppress

from envlock.containers.engine import ImageInfo
from envlock.containers.registry.client import Registry, RegistryError, wrong_platform
from envlock.containers.registry.hosts import pull_name
from envlock.image.base.config import base_from_config, base_from_contents, is_stock, made_by_nvidia
from envlock.image.base.fetch import contents_of, find_local, vanished
from envlock.model.bases import NVIDIA_CUDA, Base, Reference
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, note, warning
from envlock.model.hardware import Platform
from envlock.model.lock import Lock
from envlock.rules.names.images import describe_image
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings

__all__ = ["base_from_config", "base_health", "base_life", "read_base", "read_local_base"]


def read_base(
    base: Base, platform: Platform, facts: Facts, settings: Settings, progress: Progress = silent
) -> Base:
    """Return the base pinned, with its real facts; with the status `missing` if its registry has no such tag.

    A base of the user's own that only the engine has is pinned by its id, and no registry is asked.
    """
    reference = Reference.parse(base.image)
    own = reference.name != NVIDIA_CUDA and not base.digest
    local = find_local(base.image, settings) if own else None
    if local and _never_shared(base.image, local[1]):
        return _from_engine(base, local[1], platform, facts, settings, progress)

    try:
        image = Registry(base.image, settings).image(platform, base.digest)
    except RegistryError:
        # containerd gives a digest even to an image that was never pushed, so only now is that known.
        if not local or reference.registry not in (None, "localhost"):
            raise
        image = None

    if image is None:
        if local:
            return _from_engine(base, local[1], platform, facts, settings, progress)
        return base._replace(status="missing")

    size = sum(layer.size for layer in image.layers)
    base = base_from_config(base._replace(digest=image.digest, local_id=None, size=size), image.config, facts)
    if not (is_stock(base) and made_by_nvidia(image.config)):
        # The pin and the config hold without the files; whoever needs those will say that they are lacking.
        with suppress(SurroundingsError):
            base = base_from_contents(base, contents_of(base, platform, settings, progress), facts)
    return base


def read_local_base(
    base: Base, platform: Platform, facts: Facts, settings: Settings, progress: Progress = silent
) -> Base | None:
    """Return the base as the engine has it, pinned by its id unless it was pulled; None if the engine lacks
    it.
    """
    local = find_local(base.image, settings)
    if local is None:
        return None
    engine, info = local
    found = _from_engine(base, info, platform, facts, settings, progress)
    # Only Docker's classic store, where an id is no manifest's digest, keeps digests for pulled images alone.
    digests = set(info.digests_in(base.image)) - {info.id} if engine.kind == "docker" else set()
    return found._replace(digest=min(digests), local_id=None) if digests else found


def _never_shared(image: str, info: ImageInfo) -> bool:
    """Say whether an image was never pulled or pushed.

    Docker has no digest for such an image; Podman has one, under the name localhost/.
    """
    elsewhere = tuple(entry for entry in info.repo_digests if not entry.startswith("localhost/"))
    return not info._replace(repo_digests=elsewhere).digests_in(image)


def _from_engine(
    base: Base, info: ImageInfo, platform: Platform, facts: Facts, settings: Settings, progress: Progress
) -> Base:
    if info.platform != platform:
        raise wrong_platform(base.image, platform, [info.platform])
    base = base_from_config(base._replace(digest=None, local_id=info.id, size=None), info.config, facts)
    return base_from_contents(base, contents_of(base, platform, settings, progress), facts)


def base_health(lock: Lock, facts: Facts, settings: Settings) -> tuple[Finding, ...]:
    """Say whether the tag of the base or of the builder has moved, vanished or reached its end of life."""
    findings = list(base_life(lock, facts))
    for base in filter(None, (lock.base_facts, lock.builder)):
        try:
            findings += _local_health(base, settings) if base.local_id else _tag_health(base, settings)
        except (SurroundingsError, Refusal) as problem:
            message = f"whether {base.image} is still published was not checked: {problem.message}"
            findings.append(note("base-unchecked", "image", message, problem.fix))
    return tuple(findings)


def base_life(lock: Lock, facts: Facts) -> tuple[Finding, ...]:
    """Return images that the catalog has come to list as ended since they were locked.

    The rules report the rest.
    """
    return tuple(
        warning(
            "image-eol",
            "image",
            f"{base.image} has reached its end of life since it was locked, and NVIDIA may delete it",
            "run `envlock bundle` to keep it, or `envlock solve --upgrade image` for a supported tag",
        )
        for base in filter(None, (lock.base_facts, lock.builder))
        if base.status != "eol" and describe_image(base.image, lock.platform, facts).status == "eol"
    )


def _tag_health(base: Base, settings: Settings) -> list[Finding]:
    if not base.digest:
        return []
    registry = Registry(base.image, settings)
    now = registry.digest()
    if now == base.digest:
        return []
    if registry.digest(base.digest) is None:
        if find_local(pull_name(base.image, base.digest, settings), settings):
            fix = "this engine still has it: push it to a registry of your own, and name that in image.base"
            return [vanished(base)._replace(severity="warning", fix=fix)]
        return [vanished(base)]

    change = f"now stands for {now}" if now else "has been deleted"
    return [
        warning(
            "base-moved" if now else "base-untagged",
            "image",
            f"the tag {base.image} {change}; the locked image is still served, until the registry prunes it",
            "run `envlock bundle` to keep the locked image, or `envlock solve --upgrade image` to move on",
        )
    ]


def _local_health(base: Base, settings: Settings) -> list[Finding]:
    local = find_local(base.image, settings)
    if local is None or local[1].id == base.local_id:
        return []
    message = f"{base.image} is now {local[1].id} in the engine, and was {base.local_id} when it was locked"
    fix = "run `envlock solve --upgrade image` to take it, or tag the locked image with that name again"
    return [warning("base-moved", "image", message, fix)]
