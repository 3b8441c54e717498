"""Choosing a scheduler by its name."""

from envlock.model.errors import InputError, suggest
from envlock.schedulers.jobs import Order, Scheduler
from envlock.schedulers.kubernetes import Kubernetes
from envlock.schedulers.slurm import Slurm

SCHEDULERS = ("slurm", "kubernetes")


def scheduler_for(name: str, order: Order, patience: float) -> Scheduler:
    """Return the scheduler for an order. `patience` is how long each of its commands may take."""
    if name == "slurm":
        return Slurm(order, patience)
    if name == "kubernetes":
        return Kubernetes(order, patience)
    raise InputError(f"there is no scheduler {name!r}", suggest(name, SCHEDULERS))
