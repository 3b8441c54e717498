"""`build`: from the lock to an image."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.registry.push import Pusher
from envlock.image.assemble.image import Assembled
from envlock.image.assemble.layout import check_layout_target, write_layout
from envlock.image.build.compare import compare
from envlock.image.build.context import kept_context
from envlock.image.build.owners import claim_image
from envlock.image.build.records import BuiltImage, load_build, save_build
from envlock.image.build.run import parse_network
from envlock.image.extensions.check import judge_installed, read_installed
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.bases import base_health, base_life
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, Verdict, error, in_order, note, verdict_of
from envlock.probe.plan import ProbePlan
from envlock.project import File, LockedProject
from envlock.system.cache import cache_in_use
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.validation.checks.packages import check_requirements, check_system
from envlock.validation.local import run_probe
from envlock.workflows.build_context import BuildPlan, buildable, fill_context, plan_build
from envlock.workflows.build_push import add_lookup_tags, push_image, push_target
from envlock.workflows.build_ways import Made, Way, make_image
from envlock.workflows.lock_image import pull_published
from envlock.workflows.team_repository import Published, TeamRepository, tag_for


class Built(NamedTuple):
    """If the verdict is `fails`, the image was removed and `tag` is null. `differing` comes from `verify`.

    `digest` is that of the image's manifest, and is null if only the engine's builder made it. `id` is the
    engine's own. `oci` is the folder that the image was written to. `taken_from` names the image in
    `image.repository` that was taken in place of a build.
    """

    verdict: Verdict
    findings: tuple[Finding, ...]
    lock_id: str
    tag: str | None
    id: str
    size: int
    engine: str
    pushed: str | None = None
    differing: tuple[str, ...] = ()
    digest: str | None = None
    oci: str | None = None
    taken_from: str | None = None


class BuildOptions(NamedTuple):
    """The arguments of `build`, once they are checked."""

    tag: str | None = None
    network: str | None = None
    push: bool = False
    verify: bool = False
    no_cache: bool = False
    dockerfile: bool = False
    oci: Path | None = None
    load: bool = True


class _Checked(NamedTuple):
    """An image that has been judged, and has its name if it passed."""

    built: Built
    assembled: Assembled | None
    files: Mapping[str, str]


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
    dockerfile: bool = False,
    oci: File | None = None,
    load: bool = True,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Built:
    """Build the image, inspect it, and only then name it. With `verify`, build it twice and compare.

    `oci` is a folder to write the image to. Without `load`, the engine is not given the image.
    If `image.repository` has the image for this lock and these files, that one is taken.
    """
    options = BuildOptions(
        tag=_checked_tag(tag),
        network=None if network is None else parse_network(network),
        push=push,
        verify=verify,
        no_cache=no_cache,
        dockerfile=dockerfile,
        oci=None if oci is None else Path(oci),
        load=load,
    )
    _check_destination(options)
    project = buildable(file)
    if push:
        push_target(project, options.tag)
    settings = settings or load_settings()
    engine = Engine.find(settings)
    return build_plan(plan_build(project, bundle, settings, progress), engine, options, progress)


@cache_in_use()
def build_plan(plan: BuildPlan, engine: Engine, options: BuildOptions, progress: Progress) -> Built:
    """Build a project whose lock is pinned in full. It need not be on disk, and its file is not written."""
    way = _way_of(plan, options)

    # A wrong name or login shows now, and not after minutes of building.
    pusher = None
    if options.push:
        pusher = Pusher(push_target(plan.project, options.tag), plan.settings, progress)

    findings = (*plan.findings, *_base_health(plan, offline=way.network == "none"))
    plan = plan._replace(findings=findings)

    checked = None
    if way.reuse and not plan.bundle:
        repository = TeamRepository(plan.project, plan.settings, progress)
        way = way._replace(elsewhere=repository.layer)
        if not options.dockerfile and (published := repository.image()):
            checked = _take(plan, engine, published, options, progress)
    if checked is None:
        checked = _make(plan, engine, way, options, progress)

    if checked.built.tag is None:
        return checked.built
    return _deliver(plan, checked, options, pusher, progress)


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


def _make(plan: BuildPlan, engine: Engine, way: Way, options: BuildOptions, progress: Progress) -> _Checked:
    findings = list(plan.findings)
    differing: tuple[str, ...] = ()
    tag = None

    with make_image(plan, engine, way, progress) as made:
        findings += made.findings
        findings += _check(plan.project, engine, made.image, plan.settings, progress)
        findings += _inspect(plan, engine, made.image, progress)
        if options.verify and verdict_of(findings) != "fails":
            with make_image(plan, engine, way, progress) as second:
                differing, outcome = _compare(engine, made, second)
            findings.append(outcome)

        if verdict_of(findings) != "fails":
            tag = _name_for(plan.project, made.files, options)
            if options.load:
                engine.tag(made.image.id, tag)

    built = Built(
        verdict=verdict_of(findings),
        findings=in_order(findings),
        lock_id=plan.project.lock_id,
        tag=tag,
        id=made.id,
        size=made.size,
        engine=str(engine),
        differing=differing,
        digest=made.assembled.digest if made.assembled else None,
    )
    return _Checked(built, made.assembled, made.files)


def _take(
    plan: BuildPlan, engine: Engine, published: Published, options: BuildOptions, progress: Progress
) -> _Checked | None:
    """Take an image of the team's repository in place of a build. Return None if it cannot be used."""
    record = published.record
    built = Built(
        verdict=verdict_of(plan.findings),
        findings=in_order(plan.findings),
        lock_id=plan.project.lock_id,
        tag=_name_for(plan.project, record.files, options),
        id=record.id,
        size=sum(layer.size for layer in published.image.layers),
        engine=str(engine),
        digest=record.digest,
        taken_from=record.pushed,
    )
    assert built.tag
    if built.verdict == "fails":
        return None

    # It was checked before it was pushed. With the image here, today's checks can run on it too.
    if options.load:
        image = pull_published(plan.project, published, engine, progress)
        if image is None:
            return None
        findings = [*plan.findings, *_check(plan.project, engine, image, plan.settings, progress)]
        findings += _inspect(plan, engine, image, progress)
        if verdict_of(findings) == "fails":
            progress(f"building the image anew, because {published.tag} does not pass the checks")
            return None

        engine.tag(image.id, built.tag)
        built = built._replace(
            verdict=verdict_of(findings), findings=in_order(findings), id=image.id, size=image.size
        )
    return _Checked(built, published.image, record.files)


def _name_for(project: LockedProject, files: Mapping[str, str], options: BuildOptions) -> str:
    if options.tag:
        return options.tag
    if options.push:
        return f"{project.spec.image.repository}:{tag_for(project, files)}"
    return project.default_tag


def _way_of(plan: BuildPlan, options: BuildOptions) -> Way:
    network = options.network
    if not network and plan.bundle:
        network = "none"
    elif not network and plan.secrets.on_loopback:
        network = "host"

    return Way(
        network=network,
        dockerfile=options.dockerfile,
        reuse=not (options.no_cache or options.verify),
        # The files of two builds are compared in the engine.
        load=options.load or options.verify,
        needs_blobs=options.push or options.oci is not None,
    )


def _compare(engine: Engine, first: Made, second: Made) -> tuple[tuple[str, ...], Finding]:
    if first.image.id == second.image.id:
        return (), note("build-reproducible", "image", "two cold builds gave one digest")
    return compare(engine, first.image, second.image, is_assembled=not first.by_dockerfile)


def _check_destination(options: BuildOptions) -> None:
    if options.oci:
        check_layout_target(options.oci)
    if not (options.load or options.push or options.oci):
        raise InputError("with --no-load, the image would go nowhere", "add --push or --oci DIR")


def _checked_tag(tag: str | None) -> str | None:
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


def _inspect(plan: BuildPlan, engine: Engine, image: ImageInfo, progress: Progress) -> Iterator[Finding]:
    """Judge the GPU code that each CUDA extension was compiled to."""
    project = plan.project
    extensions = [source for source in project.lock.extensions.all if source.language == "cuda"]
    if not extensions:
        return
    progress("inspecting the extensions")
    found = read_installed(engine, image.id, [extension.name for extension in extensions])
    for extension in extensions:
        if installed := found[extension.name]:
            sources = _file_names(plan, extension)
            yield from judge_installed(extension.name, installed, sources, project.stack, project.facts)
        else:
            message = f"{extension.source} was locked as {extension.name}, and built a wheel of another name"
            yield error("extension-misnamed", "code", message, "state its name in its pyproject.toml")


def _file_names(plan: BuildPlan, source: Extension) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
        plan.sources.place(source, Path(scratch, "source"))
        return [path.name for path in Path(scratch).rglob("*")]


def _deliver(
    plan: BuildPlan, checked: _Checked, options: BuildOptions, pusher: Pusher | None, progress: Progress
) -> Built:
    """Record a checked image, and write it to a folder or push it if asked.

    The record comes first, since the rest may fail and the image is still in the engine.
    """
    built, image, files = checked
    assert built.tag
    project = plan.project
    record = BuiltImage(built.tag, built.id, pushed=built.taken_from, files=files, digest=built.digest)
    if not built.taken_from:
        record = record.after(built_image(project))
    if options.load:
        save_build(project.state_dir, project.lock_id, record)
        claim_image(project.folder, record.id, record.tag)

    if options.oci:
        assert image
        progress(f"writing {options.oci}")
        write_layout(image, Reference.parse(record.tag).tag or "latest", options.oci, plan.settings)
        built = built._replace(oci=str(options.oci))

    if pusher:
        assert image
        record = record._replace(pushed=push_image(image, record.tag, pusher, plan.settings), pushed_id=None)
        save_build(project.state_dir, project.lock_id, record)
        findings = [*built.findings, *add_lookup_tags(project, files, image.digest, pusher)]
        built = built._replace(findings=in_order(findings))
    return built._replace(pushed=record.own_push)
