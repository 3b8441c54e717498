"""A command as Jobs, through `kubectl`, so that the user's context and credentials apply."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import json
import math
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from envlock.model.errors import SurroundingsError
from envlock.model.spec.pools import Pool
from envlock.schedulers.jobs import Job, JobReply, Order
from envlock.system.process import execute
from envlock.system.progress import Progress

RUN_LABEL = "envlock/run"
JOB_LABEL = "envlock/job"
_CONTAINER = "main"
_HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
_KEPT_SECONDS = 600  # how long a finished Job stays if envlock was killed before it could delete it
Object = dict[str, Any]


class Kubernetes:
    def __init__(self, order: Order, patience: float) -> None:
        self._order = order
        self._patience = patience

    def selects(self, pool: Pool) -> bool:
        return bool(pool.kubernetes.node_selector)

    def nodes(self, pool: Pool) -> list[Job]:
        """Return a job for each of the pool's nodes.

        With no selector, every node that offers the GPU resource.
        """
        target = pool.kubernetes
        selector = ",".join(f"{key}={value}" for key, value in target.node_selector.items())
        nodes = json.loads(self._kubectl(None, "get", "nodes", f"--selector={selector}", "--output=json"))[
            "items"
        ]
        return [
            Job(pool, node["metadata"]["name"], _unavailable(node))
            for node in nodes
            if selector or target.resource in node["status"].get("capacity", {})
        ]

    def specs(self, jobs: Sequence[Job]) -> str:
        import yaml

        manifests = [self._manifest(job, number) for number, job in enumerate(jobs)]
        return yaml.safe_dump_all(json.loads(json.dumps(manifests)), sort_keys=False).rstrip()

    def _manifest(self, job: Job, number: int) -> Object:
        order = self._order
        target = job.pool.kubernetes
        labels = {"app.kubernetes.io/managed-by": "envlock", RUN_LABEL: order.run, JOB_LABEL: str(number)}
        container = _present(
            name=_CONTAINER,
            image=order.image,
            imagePullPolicy="IfNotPresent" if "@" in order.image else "Always",
            resources={"limits": {target.resource: 1}} if order.on_gpu else None,
            env=None if order.on_gpu else [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
            securityContext={
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": order.non_root,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}],
            command=list(order.command),
        )
        pod = _present(
            restartPolicy="Never",
            automountServiceAccountToken=False,
            serviceAccountName=target.service_account,
            runtimeClassName=target.runtime_class,
            imagePullSecrets=[{"name": name} for name in target.pull_secrets] or None,
            nodeSelector=dict(target.node_selector) or None,
            affinity=_on_node(job.node) if job.node else None,
            tolerations=[{"key": key, "operator": "Exists"} for key in (target.resource, *target.tolerate)],
            volumes=[{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
            containers=[container],
        )
        metadata = _present(
            name=f"{order.run}-{number}",
            namespace=target.namespace,
            labels=labels,
            annotations={"envlock/pool": job.pool.name},
        )
        spec = {
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil(order.seconds) + 60,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}

    def run(self, jobs: Sequence[Job], progress: Progress) -> list[JobReply]:
        deadline = time.monotonic() + self._order.seconds
        manifests = [self._manifest(job, number) for number, job in enumerate(jobs)]
        namespaces = list(dict.fromkeys(job.pool.kubernetes.namespace for job in jobs))
        self._pods(namespaces)  # so that a cluster that cannot be read gets no Job
        try:
            listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
            self._kubectl(None, "create", "--filename=-", stdin=listed.encode(), extra_seconds=len(jobs))
            return self._wait(jobs, namespaces, deadline, progress)
        finally:
            for namespace in namespaces:
                with suppress(SurroundingsError):  # the Jobs' own deadline and TTL then remove them
                    delete = ("delete", "jobs", self._selector, "--cascade=background", "--wait=false")
                    self._kubectl(namespace, *delete, extra_seconds=len(jobs))

    def _wait(
        self, jobs: Sequence[Job], namespaces: list[str | None], deadline: float, progress: Progress
    ) -> list[JobReply]:
        replies: dict[int, JobReply] = {}
        pods: dict[int, Object] = {}
        pause = 0.2
        trouble = ""
        while len(replies) < len(jobs) and time.monotonic() < deadline:
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
            pause = min(pause * 1.5, 5)
            try:
                pods = self._pods(namespaces)
                trouble = ""
            except SurroundingsError as problem:
                trouble = f"; {problem.message}"
            for number in pods.keys() - replies.keys():
                if reply := self._reply(jobs[number], pods[number]):
                    replies[number] = reply
                    progress(f"{len(replies)} of {len(jobs)} jobs have ended")

        for number in set(range(len(jobs))) - replies.keys():
            pod = pods.get(number, {})
            silence = f"after {self._order.seconds:g} s, {_state(pod)}{trouble}"
            replies[number] = JobReply(
                jobs[number], silence=silence, node=pod.get("spec", {}).get("nodeName")
            )
        return [replies[number] for number in range(len(jobs))]

    @property
    def _selector(self) -> str:
        return f"--selector={RUN_LABEL}={self._order.run}"

    def _pods(self, namespaces: list[str | None]) -> dict[int, Object]:
        listings = (
            self._kubectl(namespace, "get", "pods", self._selector, "--output=json")
            for namespace in namespaces
        )
        pods = (pod for listing in listings for pod in json.loads(listing)["items"])
        return {int(pod["metadata"]["labels"][JOB_LABEL]): pod for pod in pods}

    def _reply(self, job: Job, pod: Object) -> JobReply | None:
        container = _container_status(pod)
        state = container.get("state", {})
        reply = JobReply(job, node=pod["spec"].get("nodeName"))
        if state.get("waiting", {}).get("reason") in _HOPELESS:
            return reply._replace(silence=_state(pod))
        if pod["status"].get("phase") not in ("Succeeded", "Failed"):
            return None
        if "terminated" not in state:
            return reply._replace(silence=_state(pod))

        try:
            log = self._kubectl(
                pod["metadata"]["namespace"], "logs", pod["metadata"]["name"], f"--container={_CONTAINER}"
            )
        except SurroundingsError as problem:
            return reply._replace(silence=problem.message)

        ending = " ".join(state["terminated"].get(key, "") for key in ("reason", "message"))
        digest = container.get("imageID", "").partition("@")[2]
        return reply._replace(output=f"{log.strip()} {ending}", image=f"@{digest}" if digest else None)

    def _kubectl(
        self, namespace: str | None, *args: str, stdin: bytes | None = None, extra_seconds: float = 0
    ) -> str:
        if not shutil.which("kubectl"):
            raise SurroundingsError("kubectl is not on PATH", "install it, with a context for the cluster")
        command = ["kubectl", *args]
        if namespace:
            command.append(f"--namespace={namespace}")
        ran = execute(command, stdin=stdin, timeout=self._patience + extra_seconds)
        if ran.code:
            message = f"kubectl {args[0]} failed: {'no answer' if ran.timed_out else ran.complaint}"
            raise SurroundingsError(message, "check kubectl's context, and your rights in the namespace")
        return ran.out


def _present(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if value is not None}


def _on_node(name: str) -> Object:
    """Return the affinity that puts a pod on one node.

    Through the scheduler, which waits for a free GPU; `nodeName` would have the kubelet reject the pod.
    """
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def _unavailable(node: Object) -> str | None:
    conditions = {
        condition["type"]: condition["status"] for condition in node["status"].get("conditions", ())
    }
    if conditions.get("Ready") != "True":
        return "the node is not ready"
    return "the node is cordoned" if node["spec"].get("unschedulable") else None


def _container_status(pod: Object) -> Object:
    return next(
        (status for status in pod["status"].get("containerStatuses", ()) if status["name"] == _CONTAINER), {}
    )


def _state(pod: Object) -> str:
    if not pod:
        return "its Job had made no pod (a quota or an admission rule may forbid it)"
    status = pod["status"]
    sources = [
        _container_status(pod).get("state", {}).get("waiting", {}),
        status,
        *status.get("conditions", ()),
    ]
    why = next(
        (source.get("message") or source["reason"] for source in sources if source.get("reason")), None
    )
    return f"its pod was {status.get('phase', 'Pending').lower()}" + (f": {why}" if why else "")
