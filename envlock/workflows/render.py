"""`render`: the Dockerfile and hashed requirements."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from envlock.image.render.file_lists import file_lists
from envlock.image.render.files import render_files
from envlock.image.render.pylock import pylock_text
from envlock.image.render.template import Override
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.codec import EMPTY
from envlock.model.errors import InputError, Refusal
from envlock.model.findings import Finding, Verdict, error, in_order, verdict_of, warning
from envlock.model.lock import Lock
from envlock.model.rendered import HEADER, PYLOCK, REQUIREMENTS, Layout
from envlock.model.wording import listed
from envlock.project import File, LockedProject
from envlock.project.judging import open_locked
from envlock.rules.secrets import secrets_in_image
from envlock.system.files import decode_pasted, read_bytes, write_atomically
from envlock.system.selection.rule import TeamFiles
from envlock.system.settings import Settings, load_settings
from envlock.workflows.devcontainer import devcontainer_file
from envlock.workflows.own_files import describe_left_out

State = Literal["written", "unchanged", "removed", "stale"]


class RenderedFile(NamedTuple):
    path: str
    state: State


class Rendered(NamedTuple):
    verdict: Verdict
    findings: tuple[Finding, ...]
    lock_id: str
    files: tuple[RenderedFile, ...]


def render(
    file: File = DEFAULT_FILE,
    *,
    out: File | None = None,
    pylock: bool = False,
    devcontainer: bool = False,
    check: bool = False,
    force: bool = False,
    settings: Settings | None = None,
) -> Rendered:
    """Write the files into `out`, by default beside the lock. With `check`, only say which are stale.

    With `devcontainer`, the only file is the one that gives the image to an editor.
    """
    project = open_locked(file)
    folder = project.folder if out is None else Path(out)
    if folder.exists() and not folder.is_dir():
        raise InputError("is not a folder", "name a folder with --out", file=str(folder))

    if devcontainer and pylock:
        raise InputError(
            "--devcontainer writes only the editor's file", "render --pylock in a call of its own"
        )
    if devcontainer:
        return _render_devcontainer(project, folder, check)

    layout = layout_of(project, folder)
    texts: dict[str, str | None] = dict(rendered_files(project, layout))
    if pylock:
        # The standard allows no further dot in the name.
        variant = variant_of(project.path).replace(".", "-")
        name = f"pylock.{variant}.toml" if variant else PYLOCK
        texts[name] = _pylock(project, folder, settings or load_settings())

    for pattern in ("*.txt", "*.sha256", "*.py", "*.sh", "*.json"):
        for path in sorted((folder / layout.own).rglob(pattern)):
            texts.setdefault(path.relative_to(folder).as_posix(), None)
    changed = {name: text for name, text in texts.items() if _on_disk(folder / name) != text}
    findings = [*_unpinned(project.lock), *_out_of_reach(project, layout), *describe_left_out(project)]
    if check:
        message = "{} is not what the lock renders"
        fix = "run `envlock render`"
        findings += [error("render-stale", "image", message.format(folder / name), fix) for name in changed]
    else:
        _write(changed, folder, layout, force)

    def state(name: str) -> State:
        if name not in changed:
            return "unchanged"
        if check:
            return "stale"
        return "removed" if changed[name] is None else "written"

    files = tuple(RenderedFile(str(folder / name), state(name)) for name in texts)
    return Rendered(
        verdict=verdict_of(findings), findings=in_order(findings), lock_id=project.lock_id, files=files
    )


def _render_devcontainer(project: LockedProject, folder: Path, check: bool) -> Rendered:
    name, text, findings = devcontainer_file(project, folder, variant_of(project.path))
    path = folder / name

    state: State = "unchanged"
    if _on_disk(path) != text and check:
        state = "stale"
        message = f"{path} is not what the lock renders"
        findings.append(error("render-stale", "image", message, "run `envlock render --devcontainer`"))
    elif _on_disk(path) != text:
        state = "written"
        write_atomically(path, text)

    files = (RenderedFile(str(path), state),)
    return Rendered(verdict_of(findings), in_order(findings), project.lock_id, files)


def variant_of(path: Path) -> str:
    """Return the word that sets a lock file's rendering apart from its neighbours', such as "train".

    It is empty for env.lock.toml, and for a lock file that is alone in its folder.
    """
    others = [each for each in path.parent.glob("*.toml") if each.name != path.name and _is_lock_file(each)]
    if path.name == DEFAULT_FILE or not others:
        return ""
    if _short_name(path) in map(_short_name, others):
        return re.sub(r"[^\w.-]", "-", path.stem)
    return _short_name(path)


def _short_name(path: Path) -> str:
    words = re.split(r"[\W_]+", path.stem.lower())
    return "-".join(word for word in words if word not in ("", "env", "lock")) or "other"


def _is_lock_file(path: Path) -> bool:
    if path.name.endswith(".lock.toml"):
        return True
    return path.is_file() and bool(
        re.search(r"^(\[\[pools\]\]|\[lock\])", _on_disk(path) or "", re.MULTILINE)
    )


def layout_of(project: LockedProject, folder: Path) -> Layout:
    """Return the names of the rendered files in `folder`, clear of the team's and of other locks'."""
    variant = variant_of(project.path)
    mark = f".{variant}" if variant else ""
    own = f"envlock{mark}.d"
    requirements = f"requirements{mark}.txt"
    listed_files = {(project.folder / name).resolve() for name in project.spec.python.requirements}
    if (folder / requirements).resolve() in listed_files or _is_the_teams(folder / requirements):
        requirements = f"{own}/{REQUIREMENTS}"

    # A build that reads local files has the lock file's folder as its context.
    within = Path(os.path.relpath(folder, project.folder)).as_posix() if _local_paths(project) else "."
    return Layout(
        dockerfile=f"Dockerfile{mark}",
        requirements=requirements,
        own=own,
        within="" if within == "." else within,
    )


def _local_paths(project: LockedProject) -> list[str]:
    """Return the files and folders on this disk that go into the image, from the lock file's folder."""
    copies = [copy.from_ for copy in project.spec.image.copy]
    places = [source.source for source in project.lock.extensions.all]
    places += [wheel.url for wheel in project.lock.wheels.values() if wheel.url]
    return copies + [place for place in places if place.startswith(".")]


def _out_of_reach(project: LockedProject, layout: Layout) -> Iterator[Finding]:
    if outside := [path for path in (*_local_paths(project), layout.within) if path.startswith("..")]:
        message = f"{listed(outside)} is outside the lock file's folder, which a plain `docker build` needs"
        yield warning("render-out-of-reach", "image", message, "use `envlock build`, or `build --prepare`")


def rendered_files(
    project: LockedProject,
    layout: Layout,
    images: Mapping[str, str] = EMPTY,
    own_files: Mapping[str, str] = EMPTY,
) -> dict[str, str]:
    """Return each file's text, by its path. It needs no network."""
    override = None
    if name := project.spec.build.template:
        path = project.folder / name
        if not path.is_file():
            raise project.document.invalid(("build", "template"), f"there is no file {name}")
        override = Override(str(path), decode_pasted(read_bytes(path, 2**20)))

    lock = project.full_lock
    if exposed := list(secrets_in_image(project.spec.image, override.text if override else "")):
        raise Refusal(*exposed)

    texts = render_files(project.spec, lock, project.facts, layout, override, images, own_files)
    if not layout.prepared:
        lists = file_lists(project.spec, lock, TeamFiles(project.path))
        texts |= {f"{layout.own}/{name}": text for name, text in lists.items()}
    return texts


def _on_disk(path: Path) -> str | None:
    """Return a rendered file's text, or None if it is absent.

    A checkout may have changed the line endings, which makes nothing stale.
    """
    return decode_pasted(read_bytes(path, 2**26)) if path.exists() else None


def _is_the_teams(path: Path) -> bool:
    """Return whether a file is there that envlock did not write."""
    text = _on_disk(path)
    return text is not None and HEADER not in text.partition("\n")[0]


def _write(texts: Mapping[str, str | None], folder: Path, layout: Layout, force: bool) -> None:
    for name in texts:
        if _is_the_teams(folder / name) and not (force or name.startswith(layout.own)):
            fix = "render elsewhere with --out DIR, or replace it with --force"
            raise InputError(
                "envlock did not write this file, and left it alone", fix, file=str(folder / name)
            )

    for name, text in texts.items():
        if text is None:
            (folder / name).unlink()
            with suppress(OSError):
                (folder / name).parent.rmdir()
        else:
            write_atomically(folder / name, text)


def _unpinned(lock: Lock) -> Iterator[Finding]:
    fix = "`envlock build` pins it; render again afterwards"
    for base in filter(None, (lock.base_facts, lock.builder)):
        if not (base.digest or base.local_id):
            yield warning("base-unpinned", "image", f"{base.image} is not pinned by digest yet", fix)
    if lock.build.pending:
        yield warning("inputs-unpinned", "image", "part of what the build installs is not pinned yet", fix)


def _pylock(project: LockedProject, folder: Path, settings: Settings) -> str:
    from envlock.locking.extensions import sources_of

    lock = project.lock
    indexes = sources_of(project, settings).indexes

    def locate(name: str) -> str:
        package = lock.packages[name]
        if package.url:
            return (
                package.url if "://" in package.url else os.path.relpath(project.folder / package.url, folder)
            )
        place = str(indexes.locate(name, package))
        return place if "://" in place else os.path.relpath(place, folder)

    with ThreadPoolExecutor(8) as pool:
        return pylock_text(lock, dict(zip(lock.packages, pool.map(locate, lock.packages), strict=True)))
