"""The team's own files in an image. The lock does not cover them, so each build records their hashes."""

from collections.abc import Mapping

from envlock.image.build.records import load_build
from envlock.model.findings import Finding, warning
from envlock.model.wording import listed
from envlock.project import Project
from envlock.system.downloads import hash_file
from envlock.system.trees import list_source, list_tree, tree_digest


def hash_own_files(project: Project) -> dict[str, str]:
    """Return a hash for each path that is copied or built into the image as it now is."""
    spec = project.spec
    hashes = {}
    for name in filter(None, (*(copy.from_ for copy in spec.image.copy), spec.build.template)):
        path = project.folder / name
        if path.is_dir():
            hashes[name] = tree_digest(path, list_tree(path, project.own_files))
        else:
            hashes[name] = hash_file(path) if path.is_file() else "absent"

    if spec.python.project and project.document.lock and project.document.lock.extensions.project:
        path = project.folder / spec.python.project
        hashes.setdefault(spec.python.project, tree_digest(path, list_source(path, project.own_files)))
    return hashes


def changed_paths(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in before if name in now and before[name] != now[name]]


def older_than_its_files(project: Project, image_id: str | None) -> list[Finding]:
    """Return a warning if the image is the lock's last build, and its files have changed since."""
    built = load_build(project.state_dir, project.lock_id)
    if not (built and built.id == image_id and built.files):
        return []
    changed = changed_paths(built.files, hash_own_files(project))
    message = f"{built.tag} does not have the files that are now in {listed(changed)}"
    return [warning("image-outdated", "code", message, "run `envlock build`")] if changed else []
