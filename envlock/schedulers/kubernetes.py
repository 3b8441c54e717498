"""A command as Jobs, through `kubectl`, so that the user's context and credentials apply."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import json
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from envlock.model.errors import SurroundingsError
from envlock.model.spec.pools import Pool
from envlock.model.wording import listed
from envlock.schedulers.jobs import Job, JobReply, Order
from envlock.schedulers.manifests import (
    CONTAINER,
    JOB_LABEL,
    RUN_LABEL,
    Object,
    job_manifest,
    secret_manifest,
)
from envlock.system.process import execute, spawn
from envlock.system.progress import Progress

_LOOKS_AFTER_A_STREAM = 10
_HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")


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

        manifests = [job_manifest(self._order, job, number) for number, job in enumerate(jobs)]
        text = yaml.safe_dump_all(json.loads(json.dumps(manifests)), sort_keys=False).rstrip()

        work = self._order.work
        if work and work.secrets:
            return (
                f"# create the Secret {self._order.run} first, with the keys {' '.join(work.secrets)}\n{text}"
            )
        return text

    def run(self, jobs: Sequence[Job], progress: Progress) -> list[JobReply]:
        deadline = time.monotonic() + (self._order.seconds or math.inf)
        manifests = [job_manifest(self._order, job, number) for number, job in enumerate(jobs)]
        namespaces = list(dict.fromkeys(job.pool.kubernetes.namespace for job in jobs))
        self._pods(namespaces)  # so that a cluster that cannot be read gets no Job
        try:
            together = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
            self._kubectl(None, "create", "--filename=-", stdin=together.encode(), extra_seconds=len(jobs))
            return self._wait(jobs, namespaces, deadline, progress)
        finally:
            for namespace in namespaces:
                with suppress(SurroundingsError):  # the Jobs' own deadline and TTL then remove them
                    self._delete_jobs(namespace, len(jobs))

    def _delete_jobs(self, namespace: str | None, count: int) -> None:
        delete = ("delete", "jobs", self._selector, "--cascade=background", "--wait=false")
        self._kubectl(namespace, *delete, extra_seconds=count)

    def follow(self, job: Job, progress: Progress) -> int:
        work = self._order.work
        assert work
        namespace = job.pool.kubernetes.namespace
        self._pods([namespace])  # so that a cluster that cannot be read gets no Job
        if not any(mount.writable for mount in work.mounts):
            progress("the pod has no writable mount, so the files that it writes end with it; -v adds one")

        try:
            self._submit(job, work.secrets)
            pod = self._await_pod(namespace, progress)
            if work.ports:
                name = f"--namespace={pod['metadata']['namespace']} {pod['metadata']['name']}"
                progress(
                    f"to reach port {listed(work.ports)}: kubectl port-forward {name} {' '.join(work.ports)}"
                )
            return self._stream_log(pod, progress)
        finally:
            self._withdraw(namespace, bool(work.secrets), progress)

    def _submit(self, job: Job, secrets: Mapping[str, str]) -> None:
        """Create the Job and its Secret. Values go in on standard input, and so are in no command line."""
        namespace = job.pool.kubernetes.namespace

        def create(manifest: Object) -> Object:
            text = self._kubectl(
                None, "create", "--filename=-", "--output=json", stdin=json.dumps(manifest).encode()
            )
            return dict(json.loads(text))

        if not secrets:
            create(job_manifest(self._order, job, 0))
            return

        create(secret_manifest(self._order, job))
        created = create(job_manifest(self._order, job, 0))["metadata"]
        # If envlock is killed, the Secret then goes when the Job does.
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": created["name"], "uid": created["uid"]}
        patch = json.dumps({"metadata": {"ownerReferences": [owner]}})
        self._kubectl(namespace, "patch", "secret", self._order.run, f"--patch={patch}")

    def _withdraw(self, namespace: str | None, has_secret: bool, progress: Progress) -> None:
        try:
            self._delete_jobs(namespace, 1)
            if has_secret:
                self._kubectl(namespace, "delete", "secret", self._order.run, "--ignore-not-found")
        except SurroundingsError as problem:
            progress(
                f"{problem.message}; remove what is left with `kubectl delete jobs,secrets {self._selector}`"
            )

    def _await_pod(self, namespace: str | None, progress: Progress) -> Object:
        """Return the job's pod once its container has started, however long it has to queue."""
        submitted = time.monotonic()
        told = ""
        pause = 0.2
        while True:
            time.sleep(pause)
            pause = min(pause * 1.5, 5)
            pod = self._own_pod(namespace, progress)
            state = _container_status(pod).get("state", {}) if pod else {}
            if pod and ("running" in state or "terminated" in state):
                return pod

            if pod:
                is_hopeless = state.get("waiting", {}).get("reason") in _HOPELESS or _has_ended(pod)
            else:
                is_hopeless = time.monotonic() - submitted > self._patience
            if is_hopeless:
                raise SurroundingsError(f"the job did not start: {_state(pod)}")

            if pod and _state(pod) != told:
                told = _state(pod)
                progress(f"waiting for the job: {told} (`kubectl describe pod {pod['metadata']['name']}`)")

    def _stream_log(self, pod: Object, progress: Progress) -> int:
        """Pass the log on until the container ends, and return its exit code."""
        namespace = pod["metadata"]["namespace"]
        logs = ["kubectl", "logs", "--follow", pod["metadata"]["name"], f"--namespace={namespace}"]
        logs.append(f"--container={CONTAINER}")
        since: list[str] = []
        while True:
            with spawn([*logs, *since], stdout=None, stderr=None, own_session=True) as process:
                try:
                    process.wait()
                finally:
                    process.kill()

            # The stream also ends when a connection drops, and a little before the pod's status says so.
            since = [f"--since-time={datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"]
            for _ in range(_LOOKS_AFTER_A_STREAM):
                pod = self._own_pod(namespace, progress)
                if not pod:
                    raise SurroundingsError("the job's pod was deleted before it ended")
                if terminated := _container_status(pod).get("state", {}).get("terminated"):
                    if terminated.get("reason") not in (None, "Completed", "Error"):
                        progress(f"the job ended as {terminated['reason']} {terminated.get('message', '')}")
                    return int(terminated["exitCode"])
                if _has_ended(pod):
                    raise SurroundingsError(f"the job was stopped: {_state(pod)}")
                time.sleep(0.5)

    def _own_pod(self, namespace: str | None, progress: Progress) -> Object:
        """Return the job's pod, or an empty object. An outage of the API server must not cost a long job."""
        while True:
            try:
                return self._pods([namespace]).get(0, {})
            except SurroundingsError as problem:
                progress(f"{problem.message}; trying again")
                time.sleep(10)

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
        if not _has_ended(pod):
            return None
        if "terminated" not in state:
            return reply._replace(silence=_state(pod))

        try:
            log = self._kubectl(
                pod["metadata"]["namespace"], "logs", pod["metadata"]["name"], f"--container={CONTAINER}"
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


def _unavailable(node: Object) -> str | None:
    conditions = {
        condition["type"]: condition["status"] for condition in node["status"].get("conditions", ())
    }
    if conditions.get("Ready") != "True":
        return "the node is not ready"
    return "the node is cordoned" if node["spec"].get("unschedulable") else None


def _has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _container_status(pod: Object) -> Object:
    return next(
        (status for status in pod["status"].get("containerStatuses", ()) if status["name"] == CONTAINER), {}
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
