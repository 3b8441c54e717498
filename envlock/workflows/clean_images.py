"""The images that `clean` removes: those that only served a build, and this folder's unneeded ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.containers import labels
from envlock.containers.engine import Engine, ImageInfo
from envlock.history.points import PINNED
from envlock.history.saving import ledger_of, points_of
from envlock.image.build.owners import Claim, all_claims
from envlock.image.build.records import BuiltImage, load_build, recorded_locks
from envlock.lockfile.disk import document_or_none, raw_text
from envlock.model.codec import Key
from envlock.model.identity import is_for, lock_id
from envlock.model.points import Point
from envlock.project import STATE_DIR

_OF_BUILDS = ("localhost/envlock-work:", "localhost/envlock-unchecked:", "envlock-unchecked:")


class FreedImage(NamedTuple):
    name: str
    id: str
    size: Annotated[int, Key("Bytes, with the layers that it shares with other images.")]


def clean_images(path: Path, engine: Engine, *, dry_run: bool) -> tuple[tuple[FreedImage, ...], list[str]]:
    """Remove the images, and return them with a sentence for each thing that was left."""
    left: list[str] = []
    claims = all_claims()
    own = [claim for claim in claims if claim.folder == path.parent.resolve()]
    others = {claim.image_id for claim in claims if claim not in own and (claim.folder / STATE_DIR).is_dir()}

    freed = []
    for image, tags in _unneeded(path, own, engine, left):
        name = min(image.tags, default=image.id[:19])
        if image.id in others:
            left.append(f"{name} stays, since another folder has built or pulled it too")
        elif strange := [tag for tag in image.tags if not _is_among(tag, tags)]:
            left.append(f"{strange[0]} stays, since that name was not given by a build here")
        elif engine.call("ps", "--all", "--quiet", f"--filter=ancestor={image.id}").strip():
            left.append(f"{name} stays, since a container uses it")
            continue
        elif dry_run or _remove(image, engine):
            freed.append(FreedImage(name, image.id, image.size))
        else:
            left.append(f"{name} stays, since {engine.kind} did not remove it")
            continue

        # This folder has no more use for it, so the last folder that has may remove it.
        for claim in own:
            if claim.image_id == image.id and not dry_run:
                claim.file.unlink(missing_ok=True)

    return (*freed, *_clean_work_images(engine, dry_run)), left


def _unneeded(
    path: Path, claims: Sequence[Claim], engine: Engine, left: list[str]
) -> Iterator[tuple[ImageInfo, set[str]]]:
    """Yield each image of this folder's that nothing needs, with the tags that envlock gave it."""
    state_dir = path.parent / STATE_DIR
    builds = {lock: built for lock in recorded_locks(state_dir) if (built := load_build(state_dir, lock))}
    needed = set(_needed(path, builds, left))

    tags: dict[str, set[str]] = {}
    for image_id, tag in [*((c.image_id, c.tag) for c in claims), *((b.id, b.tag) for b in builds.values())]:
        tags.setdefault(image_id, set()).add(tag)

    for image_id in sorted(tags.keys() - needed):
        image = engine.inspect(image_id)
        if image is None or labels.LOCK_ID not in image.labels:
            continue
        if needed.isdisjoint(name.partition("@")[2] for name in image.repo_digests):
            yield image, tags[image_id]


def _needed(path: Path, builds: dict[str, BuiltImage], left: list[str]) -> Iterator[str]:
    """Yield the ids and digests of the images that the folder's locks, points and promotions need."""
    store = points_of(path).store
    points = [point for _, point in store.read_all(store.entries())]
    ledger = ledger_of(path)
    for _, attempt in ledger.read_all(ledger.entries()):
        if attempt.passed:
            yield from attempt.image.digests

    locks = set()
    for point in _worth_returning_to(points):
        if point.image:
            yield from point.image.digests
        elif point.coordinate:
            locks.add(point.coordinate.lock_id)

    for file in sorted({path, *path.parent.glob("*.toml"), *(path.parent / point.file for point in points)}):
        document = document_or_none(raw_text(file), str(file), file)
        if document and document.lock:
            yield from filter(None, [document.lock.base_facts.local_id, document.lock.base_digest])

        if document and document.lock and is_for(document.lock, document.spec):
            locks.add(lock_id(document.spec, document.lock))
        elif builds and file.is_file() and (document or file == path or file.name.endswith(".lock.toml")):
            left.append(f"{file.name} has no current lock, so the last build of every lock stays")
            locks |= builds.keys()

    for lock in locks & builds.keys():
        yield from builds[lock].reference.digests


def _worth_returning_to(points: Sequence[Point]) -> list[Point]:
    """Return all points but those that `solve` saves unasked. Of these, only each file's last counts."""
    replaced = [point for point in points if point.kind == "replaced"]
    last = {point.file: point for point in replaced if not point.name.startswith(PINNED)}
    return [*(point for point in points if point.kind != "replaced" or point.image), *last.values()]


def _is_among(tag: str, given: set[str]) -> bool:
    # Podman shows a name that has no registry with localhost/ before it.
    return tag in given or tag.removeprefix("localhost/") in given


def _remove(image: ImageInfo, engine: Engine) -> bool:
    engine.remove(*image.tags, *image.repo_digests, image.id)
    return engine.inspect(image.id) is None


def _clean_work_images(engine: Engine, dry_run: bool) -> Iterator[FreedImage]:
    for name in sorted(engine.call("images", "--format={{.Repository}}:{{.Tag}}").split()):
        if not (name.startswith(_OF_BUILDS) and (image := engine.inspect(name))):
            continue
        if not dry_run:
            engine.remove(name)
        if dry_run or engine.inspect(name) is None:
            yield FreedImage(name, image.id, image.size)
