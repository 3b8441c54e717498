"""The two ways from a planned build to an unnamed image: assembling it, or the engine's own builder."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.image.assemble.assembler import Assembler
from envlock.image.assemble.base import base_from_engine
from envlock.image.assemble.image import Assembled, image_of
from envlock.image.assemble.maker import Maker
from envlock.image.assemble.order import Order
from envlock.image.assemble.store import Elsewhere, Store, nowhere, open_store
from envlock.image.assemble.workshop import Log, Workshop
from envlock.image.build.context import passing_context
from envlock.image.build.run import Build, find_builder, run_build
from envlock.model.errors import Refusal
from envlock.model.findings import Finding
from envlock.project import Project
from envlock.rules.secrets import secrets_in_image
from envlock.system.files import read_bytes, write_atomically
from envlock.system.progress import Progress
from envlock.workflows.build_context import BuildPlan, fill_context, judge_library_path, with_images
from envlock.workflows.build_supplies import PlanSupplies


class Way(NamedTuple):
    """How to make the image.

    With `reuse` off, nothing of an earlier build is used, here or `elsewhere`. With `load` off, the engine
    gets the packages' files only where something has to run on them. `needs_blobs` asks for an `Assembled`
    even of an image that the engine builds.
    """

    network: str | None = None
    dockerfile: bool = False
    reuse: bool = True
    load: bool = True
    needs_blobs: bool = False
    elsewhere: Elsewhere = nowhere


class Made(NamedTuple):
    """An image that has no name yet. `files` has the hashes of the team's own files in it.

    Unless `is_whole`, the engine's `image` has stand-ins for the packages, and serves only to check them.
    """

    image: ImageInfo
    assembled: Assembled | None
    files: Mapping[str, str]
    findings: tuple[Finding, ...]
    is_whole: bool = True
    by_dockerfile: bool = False

    @property
    def id(self) -> str:
        if self.assembled and not self.is_whole:
            return self.assembled.config_digest
        return self.image.id

    @property
    def size(self) -> int:
        """Its bytes as the engine counts them, or else compressed."""
        if self.assembled and not self.is_whole:
            return sum(layer.size for layer in self.assembled.layers)
        return self.image.size


@contextmanager
def make_image(plan: BuildPlan, engine: Engine, way: Way, progress: Progress) -> Iterator[Made]:
    """Make the image. Unless the block gives it a name, it is gone from the engine afterwards."""
    project = plan.project
    with open_store(reuse=way.reuse, elsewhere=way.elsewhere) as store:
        if not (way.dockerfile or project.spec.build.template):
            supplies = PlanSupplies(plan, engine, store, progress)
            # Only the engine's builder can follow the instructions that a base leaves for it.
            if not supplies.base(project.lock.base_facts).has_triggers:
                with _assemble(plan, engine, way, store, supplies, progress) as made:
                    yield made
                return

        with _build_dockerfile(plan, engine, way, store, progress) as made:
            yield made


@contextmanager
def _assemble(
    plan: BuildPlan, engine: Engine, way: Way, store: Store, supplies: PlanSupplies, progress: Progress
) -> Iterator[Made]:
    project = plan.project
    lock = project.lock
    if exposed := list(secrets_in_image(project.spec.image, "")):
        raise Refusal(*exposed)
    order = Order(project.spec, lock, project.facts, supplies.own_files, supplies)
    log_file = _log_file(project)

    # What an extension was compiled to is read from its real files, and a step may change any file.
    has_kernels = any(source.language == "cuda" for source in lock.extensions.all)
    is_whole = way.load or has_kernels or bool(project.spec.image.steps)

    with log_file.open("w", buffering=1, encoding="utf-8") as stream:
        log = Log(log_file, stream, plan.secrets.hide)
        with closing(Workshop(engine, lock.platform, way.network, log, plan.settings)) as workshop:
            assembler = Assembler(order, Maker(store, workshop, progress))
            assembled = assembler.assemble(will_load=is_whole)
            image = assembler.load(assembled) if is_whole else assembler.load_with_stand_ins()

            findings = (*supplies.findings, *judge_library_path(project, supplies.base(lock.base_facts).env))
            yield Made(image, assembled, supplies.own_files, findings, is_whole)


@contextmanager
def _build_dockerfile(
    plan: BuildPlan, engine: Engine, way: Way, store: Store, progress: Progress
) -> Iterator[Made]:
    project = plan.project
    builder = find_builder(engine)
    plan = with_images(plan._replace(findings=()), engine, progress)

    options = []
    if way.network:
        options.append(f"--network={way.network}")
    if not way.reuse:
        options.append("--no-cache")

    with passing_context(project.path, builder.command[0]) as context:
        files = fill_context(plan, context, progress)
        job = Build(builder, context, project.lock.platform, plan.secrets, options, _log_file(project))
        with run_build(job, progress) as image:
            assembled = None
            if way.needs_blobs:
                progress("packing the image")
                packed = base_from_engine(engine, image, store)
                assembled = image_of(packed.config, packed.layers)
            yield Made(image, assembled, files, plan.findings, by_dockerfile=True)


def _log_file(project: Project) -> Path:
    """Return the path of the build's log, and keep it out of git. The rest of its folder is committed."""
    log = project.state_dir / "build.log"
    ignore_file = project.state_dir / ".gitignore"
    lines = read_bytes(ignore_file, 2**20).splitlines() if ignore_file.exists() else []
    if log.name.encode() not in lines:
        write_atomically(ignore_file, b"\n".join([*lines, log.name.encode(), b""]))
    return log
