"""Compare two builds of one lock, file by file."""

import hashlib
import tarfile

from envlock.containers.engine import Engine, ImageInfo
from envlock.model.findings import Finding, error, note
from envlock.model.wording import some_of

_NAMED = 20


def differing_files(engine: Engine, first: str, second: str) -> tuple[str, ...]:
    """Return the paths whose contents, type, mode, owner or link differ. Times do not count."""
    ours = _listing(engine, first)
    theirs = _listing(engine, second)
    return tuple(sorted(path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path)))


def compare(
    engine: Engine, first: ImageInfo, second: ImageInfo, is_assembled: bool
) -> tuple[tuple[str, ...], Finding]:
    """Return the files that differ between two images of different ids, and a finding about them."""
    if files := differing_files(engine, first.id, second.id):
        message = f"two cold builds differ in {some_of(files, _NAMED)}"
        fix = "keep times, random values and downloads out of the step that writes them"
        return files, error("build-not-reproducible", "image", message, fix)
    if is_assembled:
        message = "two cold builds have the same files and different digests, so one of their layers differs"
        return (), error(
            "build-not-reproducible", "image", message, "look for a file that a later step removes"
        )

    message = (
        f"two cold builds have the same files; their ids differ, since {engine} gives files the time of day"
    )
    fix = "for one digest, build without --dockerfile and build.template"
    return (), note("build-same-files", "image", message, fix)


def _listing(engine: Engine, image: str) -> dict[str, tuple[object, ...]]:
    entries: dict[str, tuple[object, ...]] = {}
    with engine.export(image) as stream, tarfile.open(fileobj=stream, mode="r|", bufsize=2**16) as tar:
        for member in tar:
            digest = hashlib.sha256()
            if member.isfile() and (file := tar.extractfile(member)):
                while chunk := file.read(2**16):
                    digest.update(chunk)
            facts = (member.type, member.mode, member.uid, member.gid, member.linkname, digest.digest())
            entries[f"/{member.name}"] = facts
    return entries
