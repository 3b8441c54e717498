"""What `build` made of each lock, kept in .envlock/builds/."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.model.codec import EMPTY, Invalid, decode, encode
from envlock.model.errors import InputError
from envlock.model.identity import canonical_json
from envlock.model.points import ImageRef
from envlock.system.files import read_bytes, write_atomically

FORMAT = 1


class BuiltImage(NamedTuple):
    """`pushed` is the name and digest under which a registry has it.

    `files` holds a hash for each path of the team's own that went into it. Where the registry has an earlier
    build of the same files, `pushed_id` is that one's id. `digest` is that of the manifest that envlock
    wrote, which is the same on every engine.
    """

    tag: str
    id: str
    pushed: str | None = None
    files: Mapping[str, str] = EMPTY
    pushed_id: str | None = None
    digest: str | None = None

    @property
    def own_push(self) -> str | None:
        """Where a registry has this very image."""
        return None if self.pushed_id else self.pushed

    @property
    def reference(self) -> ImageRef:
        """The image as points and promotions name it."""
        return ImageRef(tag=self.tag, id=self.id, pushed=self.own_push, files=self.files, digest=self.digest)

    def after(self, earlier: "BuiltImage | None") -> "BuiltImage":
        """Return this build with the push of an earlier one, if that had the same files."""
        if not (earlier and earlier.pushed):
            return self
        # Two engines may give one image different ids, but never different digests.
        if earlier.pushed.partition("@")[2] == self.digest:
            return self._replace(pushed=earlier.pushed, pushed_id=None)
        if earlier.id != self.id and earlier.files != self.files:
            return self
        pushed_id = earlier.pushed_id or earlier.id
        return self._replace(pushed=earlier.pushed, pushed_id=None if pushed_id == self.id else pushed_id)


def save_build(state_dir: Path, lock_id: str, image: BuiltImage) -> None:
    write_atomically(_path(state_dir, lock_id), canonical_json({"format": FORMAT, **encode(image)}))


def load_build(state_dir: Path, lock_id: str) -> BuiltImage | None:
    path = _path(state_dir, lock_id)
    if not path.exists():
        return None
    try:
        data = json.loads(read_bytes(path, 2**20))
        if (version := data.pop("format")) > FORMAT:
            raise InputError(
                f"format {version} is newer than this envlock", "upgrade envlock", file=str(path)
            )
        return decode(BuiltImage, data)
    except (ValueError, KeyError, TypeError, AttributeError, Invalid):
        raise InputError("not a record of a build", "delete it, and build again", file=str(path)) from None


def recorded_locks(state_dir: Path) -> list[str]:
    """Return the ids of the locks that have a record."""
    return [f"sha256:{path.stem}" for path in sorted((state_dir / "builds").glob("*.json"))]


def _path(state_dir: Path, lock_id: str) -> Path:
    return state_dir / "builds" / f"{lock_id.removeprefix('sha256:')}.json"
