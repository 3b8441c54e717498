"""What `run` is asked, and what it answers."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.project import LockedProject
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.workflows.run.extras import Extras

# torchrun reads each of its flags from a variable too. A flag in the command still wins.
ONE_RANK_FOR_EACH_GPU = {"PET_NPROC_PER_NODE": "gpu"}


class Request(NamedTuple):
    """What a run here and one on a cluster share."""

    project: LockedProject
    command: Sequence[str]
    extras: Extras
    on_gpu: bool
    only_print: bool
    settings: Settings
    progress: Progress


class Finished(NamedTuple):
    """`command` is the engine's, or on a cluster the job's. `exit_code` is null if it was only printed."""

    image: str
    command: tuple[str, ...]
    exit_code: int | None
    job: Annotated[str | None, Key("On a cluster: a shell command for Slurm, or YAML for Kubernetes.")] = None
