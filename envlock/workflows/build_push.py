"""`build --push`: the name to push under, and the push itself."""

from collections.abc import Iterator, Mapping
from functools import partial

from envlock.containers.registry.client import RegistryError
from envlock.containers.registry.push import Pusher, Upload
from envlock.history.promotion.golden import newest_tag
from envlock.image.assemble.image import Assembled
from envlock.image.assemble.store import blob_file
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.findings import Finding, warning
from envlock.project import LockedProject, Project
from envlock.system.settings import Settings
from envlock.workflows.team_repository import tag_for


def push_target(project: Project, tag: str | None) -> str:
    """Return a name in the repository that `--push` writes to."""
    target = tag or project.spec.image.repository
    if target is None:
        fix = f"set image.repository in {project.path.name}, or add --tag REGISTRY/NAME:TAG"
        raise InputError("--push needs a name in a registry", fix)

    name = Reference.parse(target).name
    if "/" not in name:
        example = project.spec.image.repository or f"REGISTRY/{name}"
        raise InputError(f"{target} names no registry to push to", f"use {example}:TAG", key="--tag")
    return target


def push_image(image: Assembled, name: str, pusher: Pusher, settings: Settings) -> str:
    """Push an image under a name, and return that name with the digest."""
    uploads = [
        Upload(layer.digest, layer.size, partial(blob_file, layer, settings), layer.repository)
        for layer in image.layers
    ]
    pusher.push(image.manifest, image.config, uploads, Reference.parse(name).tag or "latest")
    return f"{name}@{image.digest}"


def add_lookup_tags(
    project: LockedProject, files: Mapping[str, str], digest: str, pusher: Pusher
) -> Iterator[Finding]:
    """In the team's repository, give a pushed image the tags by which others find it and its layers."""
    if pusher.repository != project.spec.image.repository:
        return

    losses = {
        tag_for(project, files): "others will not find this image by its lock",
        newest_tag(project): "later builds may make layers again that the repository has",
    }
    for tag, loss in losses.items():
        try:
            pusher.tag(digest, tag)
        except RegistryError as problem:
            yield warning("tag-not-moved", "image", f"{problem.message}, so {loss}", problem.fix)
