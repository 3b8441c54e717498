"""Validation through a scheduler: jobs out, records and snapshots back."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envlock.containers.engine import Engine
from envlock.containers.entry import PYTHON
from envlock.containers.registry.client import Registry
from envlock.image.base.config import labels_of
from envlock.image.build.records import load_build, save_build
from envlock.model.bases import Reference
from envlock.model.codec import encode
from envlock.model.errors import SurroundingsError
from envlock.model.findings import Finding, gap, warning
from envlock.model.identity import canonical_json
from envlock.model.snapshot import Snapshot, SnapshotGpu
from envlock.model.validation import ValidationRecord
from envlock.model.wording import some_of
from envlock.probe.plan import ProbePlan, command_for
from envlock.project import LockedProject
from envlock.schedulers.choose import scheduler_for
from envlock.schedulers.jobs import Job, JobReply, Order
from envlock.schedulers.slurm import first_node
from envlock.system.files import write_atomically
from envlock.system.process import Ran
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings
from envlock.validation.checks.gpu_code import Scanner
from envlock.validation.checks.image import installed_packages
from envlock.validation.local import unreported
from envlock.validation.record import bare_record
from envlock.validation.report import ProbeReport, outcome, read_report
from envlock.workflows.lock_image import build_for_nodes, find_in_engine
from envlock.workflows.own_files import files_in_labels, hash_own_files
from envlock.workflows.pools import image_for_nodes, name_of_run, require_selector
from envlock.workflows.validate.subjects import judged, subject_for


class ClusterResults(NamedTuple):
    records: list[ValidationRecord]
    findings: list[Finding]
    unanswered: list[str]
    snapshots: list[str]


class Cluster:
    def __init__(
        self,
        project: LockedProject,
        on: str,
        image: str | None,
        plan: ProbePlan,
        seconds: float,
        settings: Settings,
    ) -> None:
        self._plan = plan
        self._project = project
        self._on = on
        self._settings = settings
        self._built = load_build(project.state_dir, project.lock_id)
        if not image:
            self._built = build_for_nodes(project, settings, silent)

        on_gpu = plan.device == "cuda"
        runs_the_teams_commands = on_gpu and (plan.workload or plan.commands)
        self._order = Order(
            run=name_of_run(project),
            image=image_for_nodes(self._built, image, on),
            command=command_for(plan, PYTHON),
            on_gpu=on_gpu,
            seconds=seconds,
            folder=project.folder.resolve() if runs_the_teams_commands else None,
            driver_dir=settings.driver_dir,
            non_root=not project.spec.image.user,
        )
        self.scheduler = scheduler_for(on, self._order, settings.timeout)

    @property
    def image(self) -> str:
        return self._order.image

    def files_in_image(self) -> Mapping[str, str]:
        """Return the hashes of the team's files in the nodes' image; none if they cannot be learnt here."""
        project = self._project
        built = self._built
        if built and built.pushed and built.pushed.partition("@")[2] == self.image.partition("@")[2]:
            return built.files
        if self.image.startswith("/") or not hash_own_files(project):
            return {}

        try:
            found = Registry(self.image, self._settings).image(project.lock.platform)
        except SurroundingsError:
            # The nodes may reach a registry that this machine cannot.
            return {}
        return files_in_labels(labels_of(found.config)) if found else {}

    def jobs(self, only: str | None, all_hosts: bool, *, dry_run: bool = False) -> list[Job]:
        jobs = []
        for pool in self._project.spec.pools:
            if only not in (None, pool.name):
                continue
            require_selector(self._project, pool, self.scheduler, self._on)
            named = pool.slurm.nodes if self._on == "slurm" else None
            if all_hosts or (named and not dry_run):
                found = self.scheduler.nodes(pool)
            else:
                found = [Job(pool, first_node(named) if named else None)]
            if not all_hosts:
                found = sorted(found, key=lambda job: bool(job.unavailable))[:1]
            jobs += found or [Job(pool, None, "no host matches it")]
        return jobs

    def validate(
        self, only: str | None, all_hosts: bool, capabilities: tuple[str, ...], progress: Progress
    ) -> ClusterResults:
        # An image that was found in the team's repository is the lock's image from now on.
        project = self._project
        if self._built and self._built != load_build(project.state_dir, project.lock_id):
            save_build(project.state_dir, project.lock_id, self._built)

        jobs = self.jobs(only, all_hosts)
        ready = [job for job in jobs if not job.unavailable]
        progress(f"submitting {len(ready)} jobs as {self._order.run}")
        replies = self.scheduler.run(ready, progress) if ready else []
        replies += [JobReply(job, silence=job.unavailable) for job in jobs if job.unavailable]
        reports = [read_report(reply.output) for reply in replies]
        if all(report and report.no_gpu for report in reports):
            message = f"no job was given a GPU: {reports[0] and reports[0].no_gpu}"
            raise SurroundingsError(
                message, "check the pools' GPU resource, and the nodes' container runtime"
            )

        gathered = ClusterResults(records=[], findings=[], unanswered=[], snapshots=[])
        scanner = self._scanner()
        for reply, report in zip(replies, reports, strict=True):
            self._gather(reply, report, capabilities, scanner, gathered)

        gathered.findings.extend(_by_hosts(gathered.records))
        if any(not record.image_id and "@" not in record.image for record in gathered.records):
            message = f"{self._order.image} has no digest, so `promote` will not count these records"
            gathered.findings.append(
                warning("image-not-pinned", "image", message, "name it with @sha256:...")
            )
        return gathered

    def _gather(
        self,
        reply: JobReply,
        report: ProbeReport | None,
        capabilities: tuple[str, ...],
        scanner: Scanner,
        into: ClusterResults,
    ) -> None:
        pool = reply.job.pool.name
        node = reply.node or reply.job.node
        image = self._order.image
        image_id = reply.image
        if image_id and image_id.startswith("@"):
            image = image if "@" in image else Reference.parse(image).name + image_id
            image_id = None

        subject = subject_for(self._project, self._plan, image, image_id, capabilities)._replace(pool=pool)
        last_words = (
            Ran(1, reply.output.encode(), b"").complaint if reply.output.strip() else "it printed nothing"
        )
        if report and not report.no_gpu:
            record = judged(subject, report._replace(host=node or report.host), self._on, scanner)
            into.records.append(record)
            if record.gpus or record.driver:
                into.snapshots.append(self._save(_snapshot_of(record, report, pool)))
        elif (refusal := unreported(reply.output, last_words)).code != "probe-failed":
            into.records.append(
                bare_record(subject, node or "unknown", self._on, [outcome("start", "image", "", [refusal])])
            )
        else:
            why = f"it was given no GPU ({report.no_gpu})" if report else reply.silence or last_words
            fix = "look at the queue and the host; --timeout sets how long to wait"
            message = f"{node} never answered: {why}" if node else f"no host answered: {why}"
            silent = gap("host-unanswered", "hardware", message, fix)._replace(pool=pool)
            into.findings.append(silent)
            into.unanswered.append(node or f"pool {pool}")
            if node and self._order.on_gpu:
                into.snapshots.append(
                    self._save(Snapshot(host=node, pool=pool, route="probe", findings=(silent,)))
                )

    def _scanner(self) -> Scanner:
        """Return a reader of the image's GPU code, with this machine's copy of the image if it has one."""
        built = self._built
        image = self._order.image
        pushed = built and built.pushed and built.pushed.partition("@")[2] == image.partition("@")[2]
        try:
            engine = Engine.find(self._settings)
            if built and pushed and built.own_push:
                info = find_in_engine(engine, built.reference)
            else:
                info = None if image.startswith("/") else engine.inspect(image)
        except SurroundingsError:
            return Scanner(None, image)
        return Scanner(engine, info.id) if info else Scanner(None, image)

    def _save(self, snapshot: Snapshot) -> str:
        name = re.sub(r"[^\w.-]|^\.", "_", snapshot.host or "unknown")
        path = self._project.state_dir / "snapshots" / f"{name}.json"
        write_atomically(path, canonical_json(encode(snapshot)))
        return str(path)


def _snapshot_of(record: ValidationRecord, report: ProbeReport, pool: str) -> Snapshot:
    return Snapshot(
        host=record.host,
        pool=pool,
        taken=record.when,
        route="probe",
        driver=record.driver,
        driver_cuda=record.versions.driver_api,
        gpus=tuple(SnapshotGpu(*gpu) for gpu in record.gpus),
        packages=installed_packages(report),
        all_packages=report.step("image").ok,
        image=record.image,
        image_lock_id=report.step("image").data.get("lock_id"),
        lock_id=record.lock_id,
    )


def _by_hosts(records: Sequence[ValidationRecord]) -> Iterator[Finding]:
    """Yield each finding once, with the hosts that have it."""
    hosts: dict[Finding, list[str]] = {}
    for record in records:
        for finding in (*record.findings, *(record.workload.findings if record.workload else ())):
            hosts.setdefault(finding, []).append(record.host)
    for finding, names in hosts.items():
        yield finding._replace(message=f"{some_of(names)}: {finding.message}")
