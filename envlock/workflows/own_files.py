"""The team's own files in an image. The lock does not cover them, so the image carries their hashes."""

import json
from collections.abc import Collection, Iterator, Mapping

from envlock.containers import labels
from envlock.containers.engine import ImageInfo
from envlock.image.build.records import load_build
from envlock.image.render.files import compat_label
from envlock.model.direct import source_kind
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, note, warning
from envlock.model.points import ImageRef
from envlock.model.wording import listed, some_of
from envlock.project import LockedProject, Project
from envlock.system.downloads import hash_file
from envlock.system.selection.rule import TeamFiles, has_content, links_out_of
from envlock.system.selection.walk import Reason, Selection
from envlock.system.trees import tree_digest
from envlock.validation.checks.image import not_the_locks

_REASONS: dict[Reason, str] = {
    "credential": "credentials",
    "dockerignore": "named in .dockerignore",
    "git": "ignored by git",
}


def why_not_current(
    project: LockedProject, image: ImageInfo, mounted: Collection[str] = ()
) -> Finding | None:
    """Return why an image is not the one for this lock and the team's files as they now are, or None.

    The finding is an error: `image-not-locked` for another lock, and `image-outdated` for other files.
    `mounted` names the paths that a container will get from this disk, so the image's copy does not matter.
    """
    built_from = image.labels.get(labels.LOCK_ID)
    if built_from != project.lock_id:
        return not_the_locks(built_from, project.lock_id)
    if image.labels.get(labels.COMPAT) not in (None, compat_label(project.spec)):
        message = (
            "the image was built under another policy.compat, which decides whether it has a compat driver"
        )
        return error("image-outdated", "image", message, "run `envlock build`")
    return files_differ(project, "the image", files_in(project, image), mounted)


def files_differ(
    project: Project, name: str, files: Mapping[str, str], mounted: Collection[str] = ()
) -> Finding | None:
    """Return an error unless `files`, the hashes that an image was built with, are those on this disk."""
    now = hash_own_files(project, skip=mounted)
    if changed := changed_paths(files, now):
        message = f"{name} does not have the files that are now in {listed(changed)}"
    elif unknown := [path for path in now if path not in files]:
        message = f"{name} does not record which files it has from {listed(unknown)}"
    else:
        return None
    return error("image-outdated", "code", message, "run `envlock build`")


def files_in(project: LockedProject, image: ImageInfo) -> Mapping[str, str]:
    """Return the hashes of the team's files in an image, from its label or else the record of its build."""
    if files := files_in_labels(image.labels):
        return files
    built = load_build(project.state_dir, project.lock_id)
    if built and built.id == image.id:
        return built.files
    return {}


def files_in_labels(image_labels: Mapping[str, str]) -> Mapping[str, str]:
    try:
        return {path: str(digest) for path, digest in json.loads(image_labels[labels.FILES]).items()}
    except (KeyError, ValueError, AttributeError):
        return {}


def hash_own_files(project: Project, skip: Collection[str] = ()) -> dict[str, str]:
    """Return a hash for each path that is copied or built into the image, as it now is."""
    spec = project.spec
    team = TeamFiles(project.path)
    hashes = {}
    for name in filter(None, (*(copy.from_ for copy in spec.image.copy), spec.build.template)):
        if name in skip:
            continue
        path = project.folder / name
        if path.is_dir():
            hashes[name] = tree_digest(path, team.of_copy(name).names)
        elif path.is_file():
            hashes[name] = hash_file(path)
        else:
            hashes[name] = "absent"

    # A copy of the project's folder has all of the project's files, so its hash covers both.
    own = spec.python.project
    lock = project.document.lock
    if own and own not in (*hashes, *skip) and lock and lock.extensions.project:
        hashes[own] = tree_digest(project.folder / own, team.of_source(own).names)
    return hashes


def changed_paths(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in before if name in now and before[name] != now[name]]


def check_files(project: Project, name: str, files: Mapping[str, str], *, is_named: bool) -> list[Finding]:
    """Refuse to validate an image that has other files, unless the user named it. Then return a warning."""
    problem = files_differ(project, name, files)
    if problem is None:
        return []
    if is_named:
        return [problem._replace(severity="warning")]
    fix = f"run `envlock build`, or add `--image {name}` to validate the image as it is"
    raise Refusal(problem._replace(fix=fix))


def outdated(project: Project, image: ImageRef) -> Finding | None:
    """Return an error if an image is known to have other files than those on this disk.

    An image from a plain `docker build` has no hashes. It gets here only if the user named it to `validate`.
    """
    return files_differ(project, image.tag, image.files) if image.files else None


def describe_left_out(project: LockedProject) -> list[Finding]:
    """Return a line for each folder that does not go into the image whole."""
    copies = [copy.from_ for copy in project.spec.image.copy]
    places = [source.source for source in project.lock.extensions.all]
    sources = [place.removeprefix("./") for place in places if source_kind(place) == "path"]

    team = TeamFiles(project.path)
    findings: list[Finding] = []
    for name in dict.fromkeys([*copies, *sources]):
        folder = project.folder / name
        if not folder.is_dir():
            continue
        select = team.of_copy if name in copies else team.of_source
        selection = select(name)
        findings += _left_out(name, selection)

        if links := links_out_of(folder, selection.names):
            message = f'links in "{name}" lead out of it, and their targets are not copied: {some_of(links)}'
            fix = "give each target an entry of its own in image.copy, or mount it when the image runs"
            findings.append(warning("files-left-out", "code", message, fix))
    return findings


def _left_out(folder: str, selection: Selection) -> Iterator[Finding]:
    groups = []
    for reason, words in _REASONS.items():
        if names := [name for name, why in selection.left_out.items() if why == reason]:
            groups.append(f"{some_of(names)} ({words})")
    if not groups:
        return

    fix = "if the image needs one of them, give it an entry of its own in image.copy"
    if has_content(selection):
        yield note("files-left-out", "code", f'left out of "{folder}": {"; ".join(groups)}', fix)
    else:
        yield warning("files-left-out", "code", f'all of "{folder}" is left out: {"; ".join(groups)}', fix)
