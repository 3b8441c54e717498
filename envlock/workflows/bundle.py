"""`bundle`: all that a build needs, for a site with no network or a year when the base is gone."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine
from envlock.image.bundle import folder as layout
from envlock.image.bundle.images import load_base, locked_config, save_base
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.lockfile.masking import mask, masked_lines
from envlock.locking.extensions import save_sources, sources_of
from envlock.locking.inputs import fetch_build_inputs, pinned_project
from envlock.model.build_inputs import UV_PATH
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, Verdict, error, in_order, note, verdict_of
from envlock.model.lock import Lock
from envlock.model.rendered import BUNDLE
from envlock.model.wording import listed
from envlock.project import File, LockedProject, Project
from envlock.project.judging import open_locked
from envlock.system.downloads import copy_file
from envlock.system.files import replacing_folder
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings


class BundlePart(NamedTuple):
    """One folder of a bundle: images, wheels, inputs or sources."""

    name: str
    files: int
    bytes: int


class Bundled(NamedTuple):
    """`lock_id` is of the lock that the bundle was made for."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    path: str
    lock_id: str
    parts: tuple[BundlePart, ...]


class OpenBundle(NamedTuple):
    """`settings` take wheels from the bundle alone. `images` has the engine's name for each locked image."""

    settings: Settings
    images: dict[str, str]
    folder: Path


def bundle(
    file: File = DEFAULT_FILE,
    *,
    out: File = BUNDLE,
    verify: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Bundled:
    """Write the bundle as the folder `out`. With `verify`, only check that one against the lock, offline."""
    project = open_locked(file)
    folder = Path(out)
    findings: tuple[Finding, ...] = ()
    if not verify:
        if folder.exists() and not _replaceable(folder):
            raise InputError("holds other files than a bundle", "name a new folder", file=str(folder))
        settings = settings or load_settings()
        project, findings = pinned_project(project, settings, progress)
        with replacing_folder(folder) as scratch:
            _fill(scratch, project, settings, progress)
        findings += tuple(_secrets_left_out(project))

    manifest = layout.read_manifest(folder)
    findings = in_order((*findings, *_check(folder, manifest, project.full_lock)))
    return Bundled(
        verdict=verdict_of(findings),
        findings=findings,
        path=str(folder),
        lock_id=manifest.lock_id,
        parts=tuple(_parts(folder)),
    )


def open_bundle(path: File, lock: Lock, settings: Settings, progress: Progress = silent) -> OpenBundle:
    """Check a bundle against the lock, and load its images into the engine."""
    folder = Path(path)
    progress(f"checking {folder}")
    if findings := _check(folder, layout.read_manifest(folder), lock):
        raise Refusal(*findings)
    engine = Engine.find(settings)
    images = {
        base.image: load_base(base, lock.platform, folder / name, engine, progress)
        for name, base in layout.images_of(lock).items()
    }
    return OpenBundle(settings._replace(wheelhouse=str(folder / layout.WHEELS)), images, folder)


def _replaceable(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    held = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}
    return not held or (
        layout.MANIFEST in held and held <= {layout.MANIFEST, *layout.read_manifest(folder).files}
    )


def _fill(folder: Path, project: LockedProject, settings: Settings, progress: Progress) -> None:
    lock = project.full_lock
    for name, base in layout.images_of(lock).items():
        progress(f"saving {base.image}")
        save_base(base, lock.platform, folder / name, settings, progress)

    for path, file in fetch_build_inputs(lock, settings, progress).items():
        copy_file(file, folder / path, 0o755 if path == UV_PATH else 0o644)
    sources = sources_of(project, settings)
    wheels = layout.wheels_of(lock)
    (folder / layout.WHEELS).mkdir()
    for path, (name, package) in wheels.items():
        progress(f"saving {package.file}")
        copy_file(sources.wheel(name, package), folder / path)

    save_sources(project, folder / layout.SOURCES, settings, progress)
    (folder / DEFAULT_FILE).write_bytes(mask(project.document.text).encode())
    layout.write_manifest(folder, project.lock_id)


def _secrets_left_out(project: Project) -> Iterator[Finding]:
    if lines := masked_lines(mask(project.document.text)):
        message = f"the bundle's copy of the file lacks the secrets on line {listed(list(map(str, lines)))}"
        fix = "a build from the bundle needs only those of build.env: write them into the copy there"
        yield note("secret-left-out", "image", message, fix)


def _check(folder: Path, manifest: layout.Manifest, lock: Lock) -> list[Finding]:
    images = layout.images_of(lock)
    if lock.build.pending or not all(base.digest or base.local_id for base in images.values()):
        fix = f"use the lock that the bundle was made for: {folder / DEFAULT_FILE}"
        return [error("bundle-mismatch", "image", "the lock is not wholly pinned, as a bundle's is", fix)]
    findings = list(layout.check_files(folder, manifest, lock))
    for name, base in () if findings else images.items():
        try:
            locked_config(base, lock.platform, folder / name)
        except Refusal as refusal:
            findings += refusal.findings
    return findings


def _parts(folder: Path) -> Iterator[BundlePart]:
    for part in sorted(path for path in folder.iterdir() if path.is_dir()):
        sizes = [path.stat().st_size for path in part.rglob("*") if path.is_file()]
        yield BundlePart(part.name, len(sizes), sum(sizes))
