"""What `validate` and `run` share when they send jobs to a pool."""

import os

from envlock.image.build.records import BuiltImage
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.spec.pools import Pool
from envlock.project import LockedProject
from envlock.schedulers.jobs import Scheduler

_SELECTORS = {
    "slurm": 'slurm.partition = "NAME"',
    "kubernetes": 'kubernetes.node_selector = { "KEY" = "VALUE" }',
}


def name_of_run(project: LockedProject) -> str:
    """Return a new name, by which the jobs of one command are found and cancelled."""
    return f"envlock-{project.lock_id[7:15]}-{os.urandom(4).hex()}"


def require_selector(project: LockedProject, pool: Pool, scheduler: Scheduler, on: str) -> None:
    """Refuse one of several pools if the scheduler cannot tell its hosts from the others."""
    pools = project.spec.pools
    if len(pools) > 1 and not scheduler.selects(pool):
        message = f"nothing tells {on} which hosts are pool {pool.name}'s"
        raise project.document.invalid(("pools", pools.index(pool)), message, f"add {_SELECTORS[on]}")


def image_for_nodes(built: BuiltImage | None, asked: str | None, on: str) -> str:
    """Return the image's name for the nodes: by digest where one is known, and then with no tag.

    Apptainer refuses a name that has both.
    """
    if asked and asked.startswith("/") and on == "slurm":
        return asked

    name = asked
    if built and built.pushed and asked in (None, built.tag):
        name = built.pushed
    if name is None:
        fix = "set image.repository and run `envlock build --push`, or name an image with --image"
        raise InputError("the cluster needs an image that its nodes can pull", fix)

    reference = Reference.parse(name)
    if reference.digest:
        reference = reference._replace(tag=None)
    return str(reference)
