"""`rollback --push`: move the registry's golden tag back to a point's image."""

from pathlib import Path

from envlock.containers.registry.client import Registry, RegistryError
from envlock.containers.registry.push import Pusher
from envlock.history.promotion.golden import golden_tag
from envlock.image.build.records import load_build
from envlock.lockfile.document import Document
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.findings import Finding, error
from envlock.model.points import ImageRef, Point
from envlock.project import Project
from envlock.system.settings import Settings
from envlock.workflows.golden_tags import tag_in_registry


class GoldenMove:
    """Creating one checks that the tag can be moved, so that a refusal comes before any file is restored."""

    def __init__(self, point: Point, path: Path, restored: Document | None, settings: Settings) -> None:
        if restored is None:
            raise InputError(f"{point.name} was saved from a file with no valid lock", "leave out --push")
        self._point = point
        self._project = Project(path, restored)
        self._settings = settings

        image = _image_of(point, self._project)
        fix = f"run `envlock rollback {point.name}` and `envlock build --push`, and promote that image"
        if not (image and image.pushed):
            raise InputError(f"{point.name} has no pushed image for the golden tag to move to", fix)
        self._image = image
        self._pusher = Pusher(image.pushed, settings)
        if not Registry(image.pushed, settings).digest():
            raise SurroundingsError(f"{image.pushed} is no longer in its registry", fix)

    def make(self, *, is_allowed: bool, dry_run: bool) -> tuple[tuple[str, ...], list[Finding]]:
        """Move the tag. Return the tags that moved, and an error if none did."""
        tag = f"{self._pusher.repository}:{golden_tag(self._project)}"
        again = f"`envlock rollback {self._point.name} --push`"
        if not is_allowed:
            message = f"{tag} stays, since the image of {self._point.name} would fail on today's hosts"
            return (), [error("golden-not-moved", "image", message, f"mend that, and run {again}")]
        if dry_run:
            return (tag,), []

        try:
            return tag_in_registry(self._project, self._image, self._pusher, self._settings), []
        except RegistryError as problem:
            return (), [error("golden-not-moved", "image", problem.message, f"{problem.fix}; then {again}")]


def _image_of(point: Point, project: Project) -> ImageRef | None:
    """Return a point's image. One that `solve` saved names none, so its lock's build is taken."""
    if point.image or not point.coordinate:
        return point.image
    built = load_build(project.state_dir, point.coordinate.lock_id)
    return built.reference if built else None
