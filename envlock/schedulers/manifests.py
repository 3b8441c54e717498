"""An order as Kubernetes objects."""

import base64
import math
import os
from typing import Any

from envlock.containers.mounts import Mount
from envlock.schedulers.jobs import Job, Order

RUN_LABEL = "envlock/run"
JOB_LABEL = "envlock/job"
CONTAINER = "main"
_KEPT_SECONDS = 600  # how long a finished Job stays if envlock was killed before it could delete it
Object = dict[str, Any]


def job_manifest(order: Order, job: Job, number: int) -> Object:
    labels = _labels(order) | {JOB_LABEL: str(number)}
    metadata = _present(
        name=f"{order.run}-{number}",
        namespace=job.pool.kubernetes.namespace,
        labels=labels,
        annotations={"envlock/pool": job.pool.name},
    )
    spec = _present(
        backoffLimit=0,
        activeDeadlineSeconds=math.ceil(order.seconds) + 60 if order.seconds else None,
        ttlSecondsAfterFinished=_KEPT_SECONDS,
        template={"metadata": {"labels": labels}, "spec": _pod(order, job)},
    )
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def secret_manifest(order: Order, job: Job) -> Object:
    assert order.work
    metadata = _present(name=order.run, namespace=job.pool.kubernetes.namespace, labels=_labels(order))
    data = {name: base64.b64encode(os.fsencode(value)).decode() for name, value in order.work.secrets.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}


def _labels(order: Order) -> dict[str, str]:
    return {"app.kubernetes.io/managed-by": "envlock", RUN_LABEL: order.run}


def _pod(order: Order, job: Job) -> Object:
    target = job.pool.kubernetes
    # A job's shared memory is bounded by the pod's own memory alone.
    shared_memory = _present(medium="Memory", sizeLimit=None if order.work else "1Gi")
    volumes = [{"name": "shm", "emptyDir": shared_memory}]
    volumes += [{"name": name, **_volume(mount)} for name, mount in _named_mounts(order).items()]

    return _present(
        restartPolicy="Never",
        automountServiceAccountToken=False,
        serviceAccountName=target.service_account,
        runtimeClassName=target.runtime_class,
        imagePullSecrets=[{"name": name} for name in target.pull_secrets] or None,
        nodeSelector=dict(target.node_selector) or None,
        affinity=_on_node(job.node) if job.node else None,
        tolerations=[{"key": key, "operator": "Exists"} for key in (target.resource, *target.tolerate)],
        volumes=volumes,
        containers=[_container(order, job)],
    )


def _container(order: Order, job: Job) -> Object:
    mounts: list[Object] = [{"name": "shm", "mountPath": "/dev/shm"}]
    for name, mount in _named_mounts(order).items():
        mounts.append({"name": name, "mountPath": mount.target, "readOnly": not mount.writable})

    gpus = (order.work and order.work.gpus_per_node) or 1
    return _present(
        name=CONTAINER,
        image=order.image,
        imagePullPolicy="IfNotPresent" if "@" in order.image else "Always",
        resources={"limits": {job.pool.kubernetes.resource: gpus}} if order.on_gpu else None,
        env=_variables(order) or None,
        securityContext={
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": order.non_root,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        volumeMounts=mounts,
        command=[_literal(word) for word in order.command],
    )


def _variables(order: Order) -> list[Object]:
    variables: list[Object] = []
    if not order.on_gpu:
        variables.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    if order.work:
        variables += [{"name": name, "value": _literal(value)} for name, value in order.work.env.items()]
        variables += [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": order.run, "key": name}}}
            for name in order.work.secrets
        ]
    return variables


def _literal(text: str) -> str:
    """Keep Kubernetes from expanding $(NAME), which could also put a secret into a command line."""
    return text.replace("$", "$$")


def _named_mounts(order: Order) -> dict[str, Mount]:
    mounts = order.work.mounts if order.work else ()
    return {f"mount-{number}": mount for number, mount in enumerate(mounts, 1)}


def _volume(mount: Mount) -> Object:
    if mount.is_volume:
        return {"persistentVolumeClaim": {"claimName": str(mount.source)}}
    # With no type, a path that the node lacks would not be refused.
    return {
        "hostPath": {"path": str(mount.source), "type": "File" if mount.source.is_file() else "Directory"}
    }


def _present(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if value is not None}


def _on_node(name: str) -> Object:
    """Return the affinity that puts a pod on one node.

    Through the scheduler, which waits for a free GPU; `nodeName` would have the kubelet reject the pod.
    """
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
