"""What a validation here and one on a cluster share: the image, the pool and the judging."""

from envlock.containers.engine import Engine, ImageInfo
from envlock.fleet.pools import pool_of
from envlock.image.build.records import BuiltImage, load_build
from envlock.model.bases import Reference
from envlock.model.errors import SurroundingsError
from envlock.model.facts import Facts
from envlock.model.hardware import Host
from envlock.model.lock import Lock
from envlock.model.validation import ValidationRecord
from envlock.probe.plan import ProbePlan
from envlock.project import LockedProject
from envlock.system.progress import Progress
from envlock.system.settings import Settings
from envlock.validation.checks.gpu_code import Scanner
from envlock.validation.checks.host import Seen, seen_in
from envlock.validation.code import import_lines
from envlock.validation.record import Subject, record_of
from envlock.validation.report import ProbeReport
from envlock.workflows.lock_image import find_in_engine, image_for_lock
from envlock.workflows.own_files import check_files


def local_image(
    project: LockedProject, engine: Engine, asked: str | None, settings: Settings, progress: Progress
) -> tuple[str, ImageInfo]:
    """Return the image that was asked for, or else the lock's. It is pulled if need be."""
    built = load_build(project.state_dir, project.lock_id)
    if asked:
        return asked, _named_image(project, engine, asked, built, progress)
    if found := image_for_lock(project, engine, settings, progress):
        return found

    if built and built.pushed:
        check_files(project, built.tag, built.files, is_named=False)
    name = built.tag if built else project.default_tag
    raise SurroundingsError(f"{engine.kind} has no image {name}", "run `envlock build`")


def digests_of(project: LockedProject, image: ImageInfo) -> tuple[str, ...]:
    """Return the digests of an image's manifests: the one that envlock wrote, and any in registries."""
    digests = {name.partition("@")[2] for name in image.repo_digests}
    built = load_build(project.state_dir, project.lock_id)
    if built and built.digest and image.id in (built.id, built.digest):
        digests.add(built.digest)
    return tuple(sorted(digests))


def _named_image(
    project: LockedProject, engine: Engine, name: str, built: BuiltImage | None, progress: Progress
) -> ImageInfo:
    if info := engine.inspect(name):
        return info

    # The id may be the one that another engine gave the image.
    if built and name == built.id:
        if info := find_in_engine(engine, built.reference):
            return info
        name = built.own_push or name
    if Reference.parse(name).registry:
        return engine.pull(name, project.lock.platform, progress)
    raise SurroundingsError(f"{engine.kind} has no image {name}", "pull it")


def subject_for(
    project: LockedProject, plan: ProbePlan, image: str, image_id: str | None, capabilities: tuple[str, ...]
) -> Subject:
    built = load_build(project.state_dir, project.lock_id)
    digest = image.partition("@")[2]
    pushed = bool(built and digest and digest == (built.pushed or "").partition("@")[2])
    if built and pushed:
        image_id = built.pushed_id or built.id

    as_built = bool(built and image_id and image_id in (built.id, built.pushed_id, built.digest))
    return Subject(
        spec=project.spec,
        lock=project.lock,
        lock_id=project.lock_id,
        facts=project.facts,
        plan=plan,
        image=image,
        image_id=image_id,
        as_built=as_built,
        capabilities=capabilities,
        import_lines=import_lines(project),
    )


def pool_in(seen: Seen, lock: Lock, facts: Facts, asked: str | None) -> Host | None:
    """Return the pool of the GPU that ran the checks, as `drift` would assign it."""
    gpu = seen.hosts(facts)[0].gpu if seen.gpus else None
    pools = [host for host in lock.hosts if asked in (None, host.pool)]
    return pool_of(gpu, seen.driver, pools) if gpu else None


def judged(subject: Subject, report: ProbeReport, access: str | None, scanner: Scanner) -> ValidationRecord:
    seen = seen_in(report)
    lock = subject.lock
    facts = subject.facts
    pool = pool_in(seen, lock, facts, subject.pool)
    hosts = seen.hosts(facts)
    covered = pool and (not pool.driver or not seen.driver or seen.driver.reaches(pool.driver))
    code = scanner.check(report, lock.stack(subject.spec), hosts[1:] if covered else hosts, facts)
    record = record_of(subject, report, access, pool, code)
    return record._replace(gpu_code=scanner.code_read(lock.stack(subject.spec), facts))
