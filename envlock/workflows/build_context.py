"""Everything that a build reads: the lock pinned in full, the images, and the context."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageNotFound
from envlock.image.base.fetch import engine_name, vanished
from envlock.image.build.context import mask_recipes, place_file, write_files
from envlock.image.build.secrets import Secrets, site_secrets
from envlock.image.render.environment import DRIVER_FOLDERS
from envlock.image.render.files import copy_path, pinned_name
from envlock.image.render.steps import TOOLS, apt_step, indexes_of, source_step, wheel_steps
from envlock.locking.extensions import changed_sources, sources_of
from envlock.locking.inputs import fetch_build_inputs, pinned_project
from envlock.model.bases import Base
from envlock.model.build_inputs import UV_PATH
from envlock.model.codec import EMPTY
from envlock.model.direct import source_kind
from envlock.model.errors import Refusal
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, error, note, warning
from envlock.model.lock import Lock
from envlock.model.packages import DIRECT, LINKS
from envlock.model.rendered import OWN_FOLDER, Layout
from envlock.packages.index.client import Indexes
from envlock.packages.sources.store import Sources
from envlock.project import File, LockedProject
from envlock.project.judging import open_locked
from envlock.system.progress import Progress
from envlock.system.selection.rule import TeamFiles
from envlock.system.settings import Settings
from envlock.system.trees import copy_file, copy_tree, make_folder
from envlock.workflows.bundle import open_bundle
from envlock.workflows.own_files import describe_left_out, hash_own_files
from envlock.workflows.render import rendered_files


class BuildPlan(NamedTuple):
    """A project whose lock is pinned in full. `images` renames those that come from a mirror or a bundle."""

    project: LockedProject
    settings: Settings
    findings: tuple[Finding, ...]
    bundle: Path | None = None
    images: Mapping[str, str] = EMPTY

    @property
    def index_names(self) -> tuple[str, ...]:
        """The indexes that the build itself has to reach."""
        names = () if self.settings.wheelhouse else indexes_of(self.project.lock)
        return tuple(name for name in names if name != LINKS)

    @property
    def sources(self) -> Sources:
        """Where the wheels and the sources are taken from."""
        return sources_of(self.project, self.settings, self.bundle / "sources" if self.bundle else None)

    @property
    def secrets(self) -> Secrets:
        indexes = Indexes(self.settings, self.project.lock.suffix)
        urls = {name: indexes.url_of(name) for name in self.index_names}
        # build.env is set only where a source is built.
        build_env = self.project.spec.build.env if self.project.lock.extensions.all else EMPTY
        return site_secrets(urls, self.settings, build_env)


def buildable(file: File | LockedProject) -> LockedProject:
    """Return the project, after the checks that need no engine or network. Its text may be in memory only."""
    project = file if isinstance(file, LockedProject) else open_locked(file)
    if project.full_lock.has_local_files and (changed := changed_sources(project)):
        raise Refusal(*changed)
    for number, copy in enumerate(project.spec.image.copy):
        if not (project.folder / copy.from_).exists():
            message = f"there is no {copy.from_}"
            fix = "give the path from the lock file's folder"
            raise project.document.invalid(("image", "copy", number), message, fix)
    return project


def plan_build(
    project: LockedProject, bundle: File | None, settings: Settings, progress: Progress
) -> BuildPlan:
    """Pin what `solve` left open, and write that into the file."""
    left_out = tuple(describe_left_out(project))
    if bundle is not None:
        opened = open_bundle(bundle, project.lock, settings, progress)
        return BuildPlan(
            project=project,
            settings=opened.settings,
            findings=left_out,
            bundle=opened.folder,
            images=opened.images,
        )
    project, findings = pinned_project(project, settings, progress)
    return BuildPlan(project, settings, (*findings, *left_out))


def with_images(plan: BuildPlan, engine: Engine, progress: Progress) -> BuildPlan:
    """Have the engine hold the very images that the lock names."""
    lock = plan.project.lock
    images = dict(plan.images)
    findings = list(plan.findings)
    for base in filter(None, (lock.base_facts, lock.builder)):
        name = images.get(base.image) or fetch_image(base, plan, engine, progress)
        if name != pinned_name(base):
            images[base.image] = name
        if base.image == lock.base_image:
            findings += judge_library_path(plan.project, engine.require(name).env)
    return plan._replace(images=images, findings=tuple(dict.fromkeys(findings)))


def fetch_image(base: Base, plan: BuildPlan, engine: Engine, progress: Progress) -> str:
    """Have the engine hold a locked image, and return its name there."""
    try:
        name = engine_name(base, plan.project.lock.platform, engine, plan.settings, progress)
    except ImageNotFound:
        raise Refusal(vanished(base)) from None
    if not base.local_id:
        return name
    if (named := engine.inspect(base.image)) is None or named.id != base.local_id:
        message = f"{base.image} no longer names the image that was locked, {base.local_id}"
        fix = "tag the locked image with that name again, or run `envlock solve --upgrade image`"
        raise Refusal(error("base-moved", "image", message, fix))
    return base.image


def judge_library_path(project: LockedProject, inherited: Mapping[str, str]) -> Iterator[Finding]:
    """Say what the base's variables, or the team's, mean for torch's libraries."""
    if not project.lock.torch:
        return
    own = project.spec.image.env.get("LD_LIBRARY_PATH")
    given = inherited.get("LD_LIBRARY_PATH", "") if own is None else own
    folders = [folder for folder in given.split(":") if folder and folder not in DRIVER_FOLDERS]
    cuda = [f for f in folders if f.startswith("/usr/local/cuda") or f.rstrip("/").endswith("-linux-gnu")]
    if own is not None and cuda:
        message = (
            f"image.env puts {':'.join(cuda)} on LD_LIBRARY_PATH, where it can hide torch's own libraries"
        )
        yield warning("library-path-hides-torch", "libraries", message, "remove it from image.env")
    if own is None and (dropped := [folder for folder in folders if folder not in cuda]):
        message = f"the base's LD_LIBRARY_PATH has {':'.join(dropped)}, which the image leaves out"
        fix = "if the image needs it and it holds no CUDA library, set LD_LIBRARY_PATH in image.env"
        yield note("library-path-dropped", "libraries", message, fix)


def fill_context(plan: BuildPlan, folder: Path, progress: Progress) -> dict[str, str]:
    """Write all that a build reads into `folder`, and return the hashes of the team's own files."""
    project = plan.project
    settings = plan.settings
    lock = plan.project.lock
    own_files = hash_own_files(project)
    write_files(rendered_files(project, Layout(prepared=True), plan.images, own_files), folder)
    own = folder / OWN_FOLDER

    inputs = fetch_build_inputs(lock, settings, progress, bundle=plan.bundle)
    for name, place in _places_of_inputs(lock).items():
        # Podman writes a hash of each mounted folder, with its mode, into the image's history.
        make_folder((own / place).parent)
        place_file(inputs[name], own / place)

    sources = plan.sources
    for step in wheel_steps(lock):
        for name, wheel in step.wheels.items():
            if wheel.index in (DIRECT, LINKS):
                place_file(sources.wheel(name, wheel), own / step.name / wheel.file)
            elif settings.wheelhouse:
                place_file(Path(sources.indexes.locate(name, wheel)), own / step.name / wheel.file)

    for source in lock.extensions.all:
        place_source(sources, source, own / source_step(source) / "source")

    for number, copy in enumerate(project.spec.image.copy, 1):
        path = project.folder / copy.from_
        target = folder / copy_path(number, copy)
        if path.is_dir():
            copy_tree(path, TeamFiles(project.path).of_copy(copy.from_).names, target)
        else:
            copy_file(path, target)
    return own_files


def place_source(sources: Sources, source: Extension, target: Path) -> None:
    """Write a source's files as its build gets them."""
    sources.place(source, target)
    if source_kind(source.source) == "path":
        mask_recipes(target)


def _places_of_inputs(lock: Lock) -> dict[str, str]:
    """Return where the steps look for uv, Python and the apt packages, by their paths in a bundle."""
    places = {UV_PATH: f"{TOOLS}/uv"}
    for stage in (lock.build.builder, lock.build.final):
        places |= {stage.deb_path(each): f"{apt_step(stage)}/{each.name}.deb" for each in stage.apt}
    with_python = [stage for stage in (lock.build.final, lock.build.builder) if stage.python]
    return places | {stage.python_path: "python/python.tar.gz" for stage in with_python[:1]}
