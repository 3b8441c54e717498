"""`build`: from the lock to an image."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.image.build.compare import compare
from envlock.image.build.context import kept_context, passing_context
from envlock.image.build.records import BuiltImage, load_build, save_build
from envlock.image.build.run import Build, find_builder, parse_network, run_build
from envlock.image.extensions.check import judge_installed, read_installed
from envlock.image.render.steps import source_step
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.bases import base_health, base_life
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.findings import Finding, Verdict, error, in_order, verdict_of
from envlock.model.rendered import OWN_FOLDER
from envlock.probe.plan import ProbePlan
from envlock.project import File, LockedProject, Project
from envlock.system.files import read_bytes, write_atomically
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.validation.checks.packages import check_requirements, check_system
from envlock.validation.local import run_probe
from envlock.workflows.build_context import BuildPlan, buildable, fill_context, plan_build, with_images


class Built(NamedTuple):
    """If the verdict is `fails`, the image was removed and `tag` is null. `differing` comes from `verify`."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    lock_id: str
    tag: str | None
    id: str
    size: int
    engine: str
    pushed: str | None = None
    differing: tuple[str, ...] = ()


class Prepared(NamedTuple):
    """A build context. `indexes` are those that its build has to reach."""

    findings: tuple[Finding, ...]
    lock_id: str
    context: str
    indexes: tuple[str, ...]


def build(
    file: File | LockedProject = DEFAULT_FILE,
    *,
    tag: str | None = None,
    network: str | None = None,
    push: bool = False,
    verify: bool = False,
    no_cache: bool = False,
    bundle: File | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Built:
    """Build the image, inspect it, and only then name it. With `verify`, build it twice and compare."""
    tag = _checked_tag(tag, push)
    network = None if network is None else parse_network(network)
    project = buildable(file)
    settings = settings or load_settings()
    engine = Engine.find(settings)
    builder = find_builder(engine, same_id=verify or push)
    plan = with_images(plan_build(project, bundle, settings, progress), engine, progress)
    project = plan.project
    secrets = plan.secrets
    if not network and bundle:
        network = "none"
    elif not network and secrets.on_loopback:
        network = "host"
    options = [f"--network={network}"] if network else []
    options += ["--no-cache"] if no_cache or verify else []
    findings = [*plan.findings, *_base_health(plan, offline=network == "none")]

    differing: tuple[str, ...] = ()
    with passing_context(project.path, builder.command[0]) as context:
        files = fill_context(plan, context, progress)
        job = Build(
            builder=builder,
            context=context,
            platform=project.lock.platform,
            secrets=secrets,
            options=options,
            log_file=_log_file(project),
        )
        with run_build(job, progress) as image:
            findings += _check(project, engine, image, settings, progress)
            findings += _inspect(project, engine, image, context, progress)
            if verify and verdict_of(findings) != "fails":
                with run_build(job, progress) as second:
                    differing, outcome = compare(engine, image, second, builder.rewrites_timestamps)
                findings.append(outcome)
            tag = None if verdict_of(findings) == "fails" else tag or project.default_tag
            if tag:
                engine.tag(image.id, tag)

    pushed = (
        _keep(project, BuiltImage(tag, image.id, files=files), engine, push, progress).own_push
        if tag
        else None
    )
    return Built(
        verdict=verdict_of(findings),
        findings=in_order(findings),
        lock_id=project.lock_id,
        tag=tag,
        id=image.id,
        size=image.size,
        engine=str(engine),
        pushed=pushed,
        differing=differing,
    )


def prepare(
    file: File = DEFAULT_FILE,
    *,
    out: File,
    bundle: File | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Prepared:
    """Write a whole build context for another builder. Nothing inspects what that builder makes."""
    with kept_context(Path(out)) as context:
        plan = plan_build(buildable(file), bundle, settings or load_settings(), progress)
        fill_context(plan, context, progress)
    return Prepared(
        findings=plan.findings, lock_id=plan.project.lock_id, context=str(out), indexes=plan.index_names
    )


def built_image(project: LockedProject) -> BuiltImage | None:
    """Return what `build` last made of this lock, in this folder."""
    return load_build(project.state_dir, project.lock_id)


def _log_file(project: Project) -> Path:
    """Return the path of the build's log, and keep it out of git. The rest of its folder is committed."""
    log = project.state_dir / "build.log"
    ignore_file = project.state_dir / ".gitignore"
    lines = read_bytes(ignore_file, 2**20).splitlines() if ignore_file.exists() else []
    if log.name.encode() not in lines:
        write_atomically(ignore_file, b"\n".join([*lines, log.name.encode(), b""]))
    return log


def _checked_tag(tag: str | None, push: bool) -> str | None:
    if tag is None and push:
        raise InputError("--push needs a name in a registry", "add --tag REGISTRY/NAME:TAG")
    if tag is None:
        return None
    reference = Reference.parse(tag)
    if reference.digest:
        raise InputError("an image cannot be named by a digest", "use NAME:TAG", key="--tag")
    return str(reference._replace(tag=reference.tag or "latest"))


def _base_health(plan: BuildPlan, offline: bool) -> tuple[Finding, ...]:
    lock = plan.project.lock
    facts = plan.project.facts
    if offline or plan.bundle:
        return base_life(lock, facts)
    return base_health(lock, facts, plan.settings._replace(retries=0, timeout=min(plan.settings.timeout, 5)))


def _check(
    project: LockedProject, engine: Engine, image: ImageInfo, settings: Settings, progress: Progress
) -> list[Finding]:
    """Run the part of validation that takes a second: requirements, and the system's libraries."""
    progress("checking the image")
    lock = project.lock
    plan = ProbePlan(device="none", torch=False, checks=False, libraries=list(lock.runtime.libraries))
    probed = run_probe(engine, image, plan, settings, project.folder)
    if probed.report is None:
        return list(probed.findings)
    of_system = check_system(probed.report, lock).findings
    if project.spec.image.system == "manual":
        of_system = tuple(finding._replace(severity="warning") for finding in of_system)
    return [*check_requirements(probed.report, lock).findings, *of_system]


def _inspect(
    project: LockedProject, engine: Engine, image: ImageInfo, context: Path, progress: Progress
) -> Iterator[Finding]:
    extensions = [source for source in project.lock.extensions.all if source.language == "cuda"]
    if not extensions:
        return
    progress("inspecting the extensions")
    found = read_installed(engine, image.id, [extension.name for extension in extensions])
    for extension in extensions:
        if installed := found[extension.name]:
            sources = [path.name for path in (context / OWN_FOLDER / source_step(extension)).rglob("*")]
            yield from judge_installed(extension.name, installed, sources, project.stack, project.facts)
        else:
            message = f"{extension.source} was locked as {extension.name}, and built a wheel of another name"
            yield error("extension-misnamed", "code", message, "state its name in its pyproject.toml")


def _keep(
    project: LockedProject, image: BuiltImage, engine: Engine, push: bool, progress: Progress
) -> BuiltImage:
    """Record a built image, and push it if asked.

    The record is written before a push too, since that may fail and the image is still there.
    """
    image = image.after(built_image(project))
    save_build(project.state_dir, project.lock_id, image)
    if push:
        image = image._replace(pushed=f"{image.tag}@{engine.push(image.tag, progress)}", pushed_id=None)
        save_build(project.state_dir, project.lock_id, image)
    return image
