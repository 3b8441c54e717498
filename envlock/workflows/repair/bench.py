"""Setting up for trials: the image, the GPU, the team's files and the command."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from envlock.containers.engine import Engine, ImageInfo
from envlock.containers.entry import PROJECT, PYTHON, callers_ids, engine_is_remote, host_options
from envlock.containers.gpu_access import NoGpu, find_gpu
from envlock.containers.mounts import Mount
from envlock.locking.inputs import pin_the_rest
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.findings import Finding, note
from envlock.probe.plan import ProbePlan, command_for
from envlock.project import LockedProject
from envlock.repair.additions import addition_for_module
from envlock.repair.container_lab import Bench
from envlock.repair.trial import Image, Workplace
from envlock.system.cache import CacheFolder
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.validation.checks.code import unprovided
from envlock.validation.checks.packages import with_package_checks
from envlock.validation.checks.user import plan_for
from envlock.validation.code import ImportLine, by_module, import_lines
from envlock.validation.local import run_probe
from envlock.workflows.run.caches import with_caches
from envlock.workflows.run.extras import Extras, Flags, extras_of
from envlock.workflows.run.image import current_image
from envlock.workflows.run.request import ONE_RANK_FOR_EACH_GPU
from envlock.workflows.run.workspace import Workspace, workspace_of

# Otherwise Hugging Face's client tries each download several times before it looks in its cache.
_OFFLINE = {"HF_HUB_OFFLINE": "1"}


class Prepared(NamedTuple):
    """`project` is pinned in full. `lines` are the team's import lines, where those are what is tried."""

    project: LockedProject
    bench: Bench
    on_gpu: bool
    lines: Sequence[ImportLine]
    findings: Sequence[Finding]


def prepare(
    on_disk: LockedProject,
    command: Sequence[str],
    no_gpu: bool,
    network: str | None,
    settings: Settings,
    progress: Progress,
) -> Prepared:
    """Have an image, and work out how to run the command in it. With none, validate's checks are run."""
    if engine_is_remote():
        fix = "run `envlock repair` on the engine's own host"
        raise SurroundingsError("trials need this machine's files, and the engine is on another", fix)
    engine = Engine.find(settings)

    project = pinned_in_memory(on_disk, settings, progress)
    lines = [] if command else import_lines(project)
    workspace = workspace_of(project) if command else _as_validate_has_it(project)
    extras = Extras(mounts=(), env={}, ports=(), env_files=())
    if command:
        extras = _as_run_has_them(project, progress)
    extras = extras.below(workspace.mounts, {**_OFFLINE, **workspace.env})

    build = partial(_image_of, workspace, engine, network, settings, progress)
    image = build(project)
    gpu = None if no_gpu else _gpu_options(engine, image.info, settings)
    findings = []
    if gpu is None:
        findings.append(_without_a_gpu(skips_smoke=not command and bool(project.spec.validate.smoke)))
    elif command:
        extras = extras.below((), ONE_RANK_FOR_EACH_GPU)

    if not command:
        plan = with_package_checks(plan_for(project.spec, project.lock, ()), project.spec, project.lock)
        lines, warnings = _lines_to_try(lines, plan, project, engine, image.info, settings)
        findings += warnings
        device = "none" if gpu is None else "cuda"
        command = command_for(plan._replace(device=device, code=by_module(lines), until_failure=True), PYTHON)

    workplace = Workplace(
        command=command,
        mounts=extras.mounts,
        env={name: variable.value for name, variable in extras.env.items()},
        workdir=workspace.workdir,
        user=callers_ids(engine),
        options=[*host_options(gpus_are_chosen="CUDA_VISIBLE_DEVICES" in extras.env), *(gpu or ())],
        secrets=list(extras.hidden.values()),
    )
    return Prepared(project, Bench(engine, image, workplace, build), gpu is not None, lines, findings)


def pinned_in_memory(project: LockedProject, settings: Settings, progress: Progress) -> LockedProject:
    """Pin what `solve` left open, as a build would, but leave the file as it is."""
    lock, _ = pin_the_rest(project, settings, progress)
    return LockedProject(project.path, project.document.with_lock(lock), project.facts)


def _image_of(
    workspace: Workspace,
    engine: Engine,
    network: str | None,
    settings: Settings,
    progress: Progress,
    solved: LockedProject,
) -> Image:
    project = pinned_in_memory(solved, settings, progress)
    _, info = current_image(project, workspace, engine, network, settings, progress)
    return Image(info, project.lock)


def _as_run_has_them(project: LockedProject, progress: Progress) -> Extras:
    """Return the mounts and variables of `[run]`, and the models that earlier runs have downloaded."""
    extras = extras_of(project, Flags(), progress)
    for mount in extras.mounts:
        if not (mount.writable or mount.is_volume or mount.source.exists()):
            message = f"there is no {mount.source} to mount at {mount.target}"
            raise InputError(message, "correct the path, or make the folder")

    # A kernel that one set has compiled could hide that another set cannot.
    return with_caches(extras, project, CacheFolder.RUN.path, compiled=False)


def _as_validate_has_it(project: LockedProject) -> Workspace:
    """Return what a smoke command finds: the image's own copy of the code, and the lock's folder."""
    mounts = (Mount(project.folder.resolve(), PROJECT),) if project.spec.validate.smoke else ()
    workdir = project.spec.image.workdir or "/workspace"
    return Workspace(mounts, workdir, {"ENVLOCK_PROJECT": PROJECT}, live=frozenset())


def _gpu_options(engine: Engine, image: ImageInfo, settings: Settings) -> Sequence[str] | None:
    try:
        return find_gpu(engine, image, settings).route.options
    except NoGpu:
        return None


def _without_a_gpu(*, skips_smoke: bool) -> Finding:
    message = "the trials had no GPU"
    if skips_smoke:
        message += ", so the smoke commands were not run"
    return note("repair-no-gpu", "hardware", message, "run `envlock validate` on a GPU host")


def _lines_to_try(
    lines: Sequence[ImportLine],
    plan: ProbePlan,
    project: LockedProject,
    engine: Engine,
    image: ImageInfo,
    settings: Settings,
) -> tuple[list[ImportLine], list[Finding]]:
    """Return the import lines that must pass, and warnings about those that no package is known to serve.

    This is settled once, or a limit that only takes a package away would seem to cure its lines.
    """
    if not lines:
        return [], []
    sorting = ProbePlan(
        device="none", torch=False, checks=False, code=by_module(lines), teams_own=plan.teams_own
    )
    probed = run_probe(engine, image, sorting, settings, project.folder)
    if probed.report is None:
        raise SurroundingsError(probed.findings[0].message, probed.findings[0].fix)
    step = probed.report.step("code")
    if not step.ok:
        raise SurroundingsError(f"the image's packages could not be listed: {step.complaint}")

    absent = set(step.data["absent"])
    known = {module for module in absent if addition_for_module(module, project)}
    to_try = [
        line
        for line in lines
        if line.module in step.data["provided"] or (line.module in known and not line.may_be_own)
    ]
    return to_try, list(unprovided(lines, absent - known))
