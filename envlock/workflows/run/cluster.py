"""Running a command as a job on a pool."""

from typing import NamedTuple

from envlock.containers.mounts import mount_points
from envlock.image.build.records import BuiltImage, load_build
from envlock.model.errors import InputError, Refusal, suggest
from envlock.model.spec.pools import Pool
from envlock.model.wording import listed
from envlock.project import LockedProject
from envlock.schedulers.choose import scheduler_for
from envlock.schedulers.jobs import Job, Order, Work
from envlock.system.cache import CacheFolder
from envlock.workflows.lock_image import build_for_nodes
from envlock.workflows.own_files import files_differ
from envlock.workflows.pools import image_for_nodes, name_of_run, require_selector
from envlock.workflows.run.caches import with_caches
from envlock.workflows.run.image import refuse_changed_packages
from envlock.workflows.run.request import ONE_RANK_FOR_EACH_GPU, Finished, Request
from envlock.workflows.run.workspace import Workspace, workspace_of

_NOTHING_MOUNTED = Workspace((), "", {}, frozenset())


class Placement(NamedTuple):
    """Where a job goes. None leaves a choice to the file."""

    on: str
    pool: str | None
    nodes: int | None
    gpus_per_node: int | None
    image: str | None


def run_on_cluster(request: Request, placement: Placement) -> Finished:
    """Submit the command, stream its log, and return its exit code. An interrupt cancels the job."""
    project = request.project
    _check(request, placement)
    pool = _pool_of(project, placement.pool)

    # Slurm's nodes share this machine's files. A pod has only what is in the image.
    extras = request.extras
    workspace = _NOTHING_MOUNTED
    if placement.on == "slurm":
        workspace = workspace_of(project)
        extras = with_caches(extras, project, CacheFolder.RUN.path).below(workspace.mounts, workspace.env)

    if placement.image:
        image = image_for_nodes(load_build(project.state_dir, project.lock_id), placement.image, placement.on)
    else:
        built = build_for_nodes(project, request.settings, request.progress, workspace.live)
        image = image_for_nodes(built, None, placement.on)
        _refuse_older_code(project, workspace, built)

    # Python holds its output back when that is no terminal, and the log would come only at the end.
    extras = extras.below((), {"PYTHONUNBUFFERED": "1"})
    if request.on_gpu:
        extras = extras.below((), ONE_RANK_FOR_EACH_GPU)

    work = Work(
        mounts=extras.mounts,
        env=extras.shown,
        secrets=extras.hidden,
        workdir=workspace.workdir or None,
        ports=[port.inside for port in extras.ports],
        nodes=placement.nodes or 1,
        gpus_per_node=placement.gpus_per_node,
    )
    order = Order(
        run=name_of_run(project),
        image=image,
        command=request.command,
        on_gpu=request.on_gpu,
        seconds=None,
        driver_dir=request.settings.driver_dir,
        non_root=not project.spec.image.user,
        work=work,
    )
    scheduler = scheduler_for(placement.on, order, request.settings.timeout)
    require_selector(project, pool, scheduler, placement.on)

    job = Job(pool)
    printed = Finished(image, tuple(request.command), None, scheduler.specs([job]))
    if request.only_print:
        return printed

    request.progress(f'submitting {order.run} to the pool "{pool.name}"')
    with mount_points(extras.mounts if placement.on == "slurm" else (), workspace.workdir):
        return printed._replace(exit_code=scheduler.follow(job, request.progress))


def _check(request: Request, placement: Placement) -> None:
    if not request.command:
        raise InputError("a job needs a command", "add one after --, such as `-- python train.py`")
    for flag, count in (("--nodes", placement.nodes), ("--gpus-per-node", placement.gpus_per_node)):
        if count is not None and count < 1:
            raise InputError(f"{flag} must be 1 or more")
    if placement.on != "slurm" and (placement.nodes or 1) > 1:
        fix = "use one node, or give the job that --print shows to a training operator"
        raise InputError("a job on several nodes needs Slurm", fix)


def _pool_of(project: LockedProject, asked: str | None) -> Pool:
    pools = {pool.name: pool for pool in project.spec.pools}
    if asked is None and len(pools) > 1:
        raise InputError(f"the file has the pools {listed(list(pools), 8)}", "choose one with --pool")
    if asked is None:
        return project.spec.pools[0]
    if asked not in pools:
        raise InputError(f"there is no pool {asked!r}", suggest(asked, pools))
    return pools[asked]


def _refuse_older_code(project: LockedProject, workspace: Workspace, built: BuiltImage | None) -> None:
    """Refuse if the job would run other code than is on this disk."""
    refuse_changed_packages(project, workspace)
    if problem := files_differ(project, "the pushed image", built.files if built else {}, workspace.live):
        raise Refusal(problem._replace(fix="build and push it again, or name an image with --image"))
