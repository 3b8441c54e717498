"""`image.repository`: where the team's images are pushed, and looked for before anything is built."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from envlock.containers import labels
from envlock.containers.registry.client import Registry
from envlock.history.promotion.golden import golden_tag, newest_tag
from envlock.image.assemble.image import Assembled, LayerBlob, read_layers
from envlock.image.assemble.tasks import Once
from envlock.image.base.config import labels_of
from envlock.image.build.records import BuiltImage
from envlock.image.render.files import compat_label
from envlock.model.errors import EnvlockError
from envlock.model.identity import canonical_json, digest_of
from envlock.project import LockedProject
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.own_files import files_in_labels, hash_own_files

# The repository only saves work, so one that does not answer must not hold up a build for long.
_LONGEST_WAIT = 10


class Published(NamedTuple):
    """An image in the team's repository, with the tag that it was found by."""

    tag: str
    image: Assembled
    labels: Mapping[str, str]

    @property
    def record(self) -> BuiltImage:
        """Its record, for a machine whose engine does not have it."""
        return BuiltImage(
            tag=self.tag,
            id=self.image.config_digest,
            pushed=f"{self.tag}@{self.image.digest}",
            files=files_in_labels(self.labels),
            digest=self.image.digest,
        )


def tag_for(project: LockedProject, files: Mapping[str, str]) -> str:
    """Return the tag of the image for a lock and the team's files. It never has to move."""
    tag = project.lock_id.removeprefix("sha256:")[:12]
    if not files and project.spec.policy.compat != "forward":
        return tag

    # The lock id covers neither of these.
    rest = digest_of(canonical_json([dict(files), compat_label(project.spec)]))
    return f"{tag}-{rest.removeprefix('sha256:')[:8]}"


class TeamRepository:
    """What the repository has, read once. If none is set or it does not answer, it has nothing."""

    def __init__(self, project: LockedProject, settings: Settings, progress: Progress) -> None:
        self._project = project
        self._name = project.spec.image.repository
        self._progress = progress
        self._settings = settings._replace(
            retries=min(settings.retries, 1), timeout=min(settings.timeout, _LONGEST_WAIT)
        )
        self._once = Once()
        self._answers = True

    def image(self, mounted: Collection[str] = ()) -> Published | None:
        """Return the image for this lock and the team's files. Those in `mounted` may differ."""
        for found in self._images():
            if self._suits(found, mounted):
                return found
        return None

    def layer(self, key: str) -> LayerBlob | None:
        """Return the layer that has a key, if one of the repository's recent images has it."""
        for found in self._images():
            for layer in found.image.layers:
                if layer.key == key:
                    return layer
        return None

    @cached_property
    def _files(self) -> Mapping[str, str]:
        return hash_own_files(self._project)

    def _images(self) -> Iterator[Published]:
        if not self._name:
            return
        for tag in self._once("tags", self._tags):
            if found := self._once(tag, partial(self._read, f"{self._name}:{tag}")):
                yield found

    def _tags(self) -> list[str]:
        return [tag_for(self._project, self._files), newest_tag(self._project), golden_tag(self._project)]

    def _suits(self, found: Published, mounted: Collection[str]) -> bool:
        # A tag is only a hint. The labels say what an image was built from.
        if found.labels.get(labels.LOCK_ID) != self._project.lock_id:
            return False
        if found.labels.get(labels.COMPAT) != compat_label(self._project.spec):
            return False
        files = files_in_labels(found.labels)
        return all(files.get(path) == digest for path, digest in self._files.items() if path not in mounted)

    def _read(self, tag: str) -> Published | None:
        assert self._name
        if not self._answers:
            return None
        try:
            image = Registry(tag, self._settings).image(self._project.lock.platform)
            if image is None:
                return None
            manifest, config = image.documents[-2:]
            layers = read_layers(manifest, config, self._name)
        except EnvlockError as problem:
            self._answers = False
            self._progress(f"taking nothing from image.repository: {problem.message}")
            return None
        except (LookupError, TypeError, ValueError):
            # envlock did not push whatever has this tag.
            return None
        return Published(tag, Assembled(manifest, config, layers), labels_of(json.loads(config)))
