"""The differences between two locks, part by part. `elements.py` says which element each belongs to."""

from typing import NamedTuple

from envlock.lockfile.writer import toml_value
from envlock.model.bases import Base
from envlock.model.identity import image_contents, lock_id, withhold_secrets
from envlock.model.lock import Lock
from envlock.model.secrets import without_credentials
from envlock.model.spec import Spec
from envlock.model.stack import Stack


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


def changed(name: str, old: object, new: object) -> list[Change]:
    """Return one change if the values differ, and none if they are equal."""
    if old == new:
        return []
    return [Change(name, _shown(old), _shown(new))]


def _shown(value: object) -> str | None:
    return str(value) if value else None


def _short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def base_changes(name: str, old: Base | None, new: Base | None) -> list[Change]:
    """Compare two images by name, and those of one name by digest."""
    if not old or not new or old.image != new.image:
        return changed(name, old and old.image, new and new.image)

    before = _short(old.digest or old.local_id)
    after = _short(new.digest or new.local_id)
    # Pinning an image for the first time does not change it.
    if not (before and after):
        return []
    return changed(f"{name} digest", before, after)


def image_changes(old: LockedSpec, new: LockedSpec) -> list[Change]:
    changes = base_changes("base", old.lock.base_facts, new.lock.base_facts)
    changes += changed("platform", old.lock.platform, new.lock.platform)

    before = _image_keys(old)
    after = _image_keys(new)
    for key in {**before, **after}:
        changes += changed(key, before.get(key), after.get(key))
    return changes


def _image_keys(side: LockedSpec) -> dict[str, str]:
    """Return the keys of the file that go into the image as they are written, with their values as TOML."""
    manifest = image_contents(withhold_secrets(side.spec), side.lock._replace(packages={}))
    keys = {f"{table}.{key}": value for table in ("image", "build") for key, value in manifest[table].items()}
    if side.spec.build.extensions:
        keys["build.extensions"] = tuple(map(without_credentials, side.spec.build.extensions))
    return {key: toml_value(value) for key, value in {"name": side.spec.name, **keys}.items()}


def extension_changes(old: Lock, new: Lock) -> list[Change]:
    """Compare the sources that both locks build."""
    after = _extension_labels(new)
    changes = []
    for name, label in _extension_labels(old).items():
        if name in after:
            changes += changed(f"extension {name}", label, after[name])
    return changes


def _extension_labels(lock: Lock) -> dict[str, str]:
    return {each.name: f"{each.version or 'source'} ({each.sha256[:8]})" for each in lock.extensions.sources}


def standalone_python_changes(old: Lock, new: Lock) -> list[Change]:
    before = old.build.python
    after = new.build.python
    if not (before and after):
        return []
    return changed(
        "standalone Python", f"{before.version} ({before.release})", f"{after.version} ({after.release})"
    )


def uv_and_apt_changes(old: Lock, new: Lock) -> list[Change]:
    changes = changed("uv", old.build.uv and old.build.uv.version, new.build.uv and new.build.uv.version)
    # Packages that are not pinned yet would all look added or removed.
    if old.build.pending or new.build.pending:
        return changes

    before = {package.name: package.version for package in old.build.apt}
    after = {package.name: package.version for package in new.build.apt}
    for name in sorted({*before, *after}):
        changes += changed(f"apt {name}", before.get(name), after.get(name))
    return changes


def lock_id_changes(old: LockedSpec, new: LockedSpec) -> list[Change]:
    """Compare the ids of two locks, if both are pinned in full. Until then an id is not final."""
    if not (_is_pinned(old.lock) and _is_pinned(new.lock)):
        return []
    return changed("lock id", _short(lock_id(*old)), _short(lock_id(*new)))


def _is_pinned(lock: Lock) -> bool:
    if lock.stack_only or lock.build.pending:
        return False
    return bool(lock.base_digest or lock.base.local_id)
