"""The words of an `srun` command that runs an order's command in its image."""

import math
import re

from envlock.containers.entry import PROJECT
from envlock.containers.mounts import Mount
from envlock.containers.registry.hosts import hub_host, with_host
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.model.spec.schedulers import SlurmTarget
from envlock.schedulers.jobs import Job, Order
from envlock.system.files import shipped

# No runtime can mount a path that holds its separators.
_SEPARATORS = re.compile(r"[:,\n]")
# What templates/slurm-ranks.sh sets.
_RENDEZVOUS = (
    *("MASTER_ADDR", "MASTER_PORT", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NNODES", "PET_NODE_RANK"),
    "SLURM_JOB_ID",
)


def srun_options(order: Order, job: Job) -> list[str]:
    """Return the options that ask for one task on each of the job's nodes."""
    target = job.pool.slurm
    nodes = order.work.nodes if order.work else 1
    options = [f"--nodes={nodes}", f"--ntasks={nodes}", "--chdir=/tmp", "--input=none"]
    if nodes > 1:
        # The other ranks would wait for a failed one, and hold their GPUs meanwhile.
        options.append("--kill-on-bad-exit=1")
    if order.work:
        options.append("--export=ALL")

    return options + flags(
        job_name=order.run,
        time=math.ceil(order.seconds / 60) if order.seconds else None,
        partition=target.partition,
        constraint=target.constraint,
        nodelist=job.node,
        gres=_gres(order, target),
        account=target.account,
        qos=target.qos,
        cpus_per_task=target.cpus,
        mem=target.memory,
    )


def _gres(order: Order, target: SlurmTarget) -> str | None:
    count = order.work.gpus_per_node if order.work else None
    if not order.on_gpu or (target.gres == "none" and not count):
        return None
    if not count:
        return target.gres

    # The pool's type of GPU stays, as in gpu:h100:1, and so do its other resources.
    first, *others = target.gres.replace("none", "gpu").split(",")
    return ",".join([f"{re.sub(r':[0-9]+$', '', first)}:{count}", *others])


def under_pyxis(order: Order) -> list[str]:
    """Return the rest of the command for a Slurm with Pyxis, which starts each task in the image."""
    work = order.work
    options = [f"--container-image={_for_enroot(order.image)}", "--no-container-mount-home"]
    mounts = [_mount_text(mount) for mount in work.mounts] if work else []
    kept_from_the_host = list(work.secrets) if work else []

    if not order.on_gpu:
        # Otherwise the image's own variable makes Enroot look for a driver.
        options.append("--export=ALL,NVIDIA_VISIBLE_DEVICES=void")
        kept_from_the_host.append("NVIDIA_VISIBLE_DEVICES")
    if folder := _project_folder(order):
        mounts.append(f"{folder}:{PROJECT}:ro")
        options.append(f"--export=ALL,ENVLOCK_PROJECT={PROJECT}")

    options += flags(
        container_env=",".join(kept_from_the_host) or None,
        container_mounts=",".join(mounts) or None,
        container_workdir=work.workdir if work else None,
    )
    if work:
        return [*options, *_script("slurm-ranks.sh", order.run), *_with_variables(order)]
    names_its_node = 'echo "ENVLOCK-NODE $SLURMD_NODENAME"; exec "$@"'
    return [*options, "/bin/sh", "-c", names_its_node, order.run, *order.command]


def under_node_script(order: Order, target: SlurmTarget, name: str) -> list[str]:
    """Return the rest of the command for nodes with Apptainer, Podman or Docker."""
    full_name = order.image
    if not order.image.startswith("/"):
        full_name = with_host(order.image, hub_host())
    settings = flags(
        runtime=target.runtime,
        image=order.image,
        full_name=full_name,
        gpu="yes" if order.on_gpu else None,
        driver=order.driver_dir,
        project=_project_folder(order),
    )

    work = order.work
    if not work:
        return [*_script("slurm-node.sh", name), *settings, "--", *order.command]

    settings.append(f"--job-in={work.workdir}")
    settings += [f"--mount={_mount_text(mount)}" for mount in work.mounts]
    settings.append(f"--pass={' '.join([*_RENDEZVOUS, *work.secrets])}")
    scripts = [*_script("slurm-ranks.sh", name), *_script("slurm-node.sh", name)]
    return [*scripts, *settings, "--", *_with_variables(order)]


def _script(file: str, name: str) -> list[str]:
    """Return a shipped script as a command. It travels as an argument, since the node may lack envlock."""
    return ["/bin/sh", "-c", (shipped("templates") / file).read_text(), name]


def _with_variables(order: Order) -> list[str]:
    """Return the command under `env`, which sets its variables alike in every runtime."""
    assert order.work
    return ["env", *(f"{name}={value}" for name, value in order.work.env.items()), *order.command]


def _project_folder(order: Order) -> str | None:
    if order.folder is None or _SEPARATORS.search(str(order.folder)):
        return None
    return str(order.folder)


def _mount_text(mount: Mount) -> str:
    if mount.is_volume:
        message = f"{mount.source} names one of an engine's volumes, which Slurm's nodes do not share"
        raise InputError(message, f"mount a folder that they share, such as ./{mount.source}")
    if _SEPARATORS.search(f"{mount.source}{mount.target}"):
        message = f"Slurm's runtimes cannot mount {mount.source} at {mount.target}"
        raise InputError(message, "use paths with no comma or colon")
    return f"{mount.source}:{mount.target}:{'rw' if mount.writable else 'ro'}"


def flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def _for_enroot(image: str) -> str:
    """Name an image as REGISTRY#IMAGE:TAG.

    Enroot 3 knows no @, and takes a digest in the place of the tag.
    """
    if image.startswith("/"):
        return image
    return (image.replace("/", "#", 1) if Reference.parse(image).registry else image).replace("@", ":")
