"""A host's fingerprint, taken here or read from a file."""

from collections.abc import Iterable
from pathlib import Path

from envlock.catalog.tables import Catalog
from envlock.containers.engine import Engine
from envlock.containers.labels import LOCK_ID
from envlock.fleet.environment import site_folders
from envlock.fleet.inventories import FORMS, GpuNames, hosts_in, read_hosts, read_source
from envlock.fleet.this_host import GpuRoute, look
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import InputError
from envlock.model.findings import Finding, note, warning
from envlock.model.snapshot import Snapshot
from envlock.project import STATE_DIR, File, Project
from envlock.project.judging import check_fresh, why_stale
from envlock.system.settings import Settings, load_settings


def snapshot(
    file: File = DEFAULT_FILE,
    *,
    source: File | None = None,
    route: GpuRoute = "auto",
    environment: File | None = None,
    image: str | None = None,
    settings: Settings | None = None,
) -> Snapshot:
    """Take a snapshot of this host, or of the one whose output is pasted in `source`.

    It is safe in a training script: it imports no torch, starts no CUDA in this process, and does not raise
    for want of a GPU or a lock. `lock_id` is that of the envlock image that it runs in, else that of `file`.
    """
    names = GpuNames(Catalog.load(Path(file).parent / STATE_DIR))
    if source is not None:
        return names.complete(_pasted(Path(source)))
    found = names.complete(look(route, _packages_of(Path(environment)) if environment else None))
    if image:
        labels = Engine.find(settings or load_settings()).require(image).labels
        found = found._replace(image=image, image_lock_id=labels.get(LOCK_ID, "none"))
    if found.image_lock_id and not image:
        return found._replace(lock_id=found.image_lock_id)
    lock_id, findings = _lock_id(Path(file))
    return found._replace(lock_id=lock_id, findings=found.findings + findings)


def read_snapshots(paths: Iterable[File]) -> tuple[Snapshot, ...]:
    """Return the hosts in files and folders of snapshots, pasted output, Kubernetes nodes or CSV
    inventories.
    """
    return tuple(read_hosts(map(Path, paths), Catalog.load()))


def _pasted(path: Path) -> Snapshot:
    hosts = hosts_in(read_source(path), str(path))
    if not hosts:
        raise InputError("no GPU, driver or torch version is in it", FORMS, file=str(path))
    if len(hosts) == 1:
        return hosts[0]
    message = f"the text describes {len(hosts)} hosts or runs, and this is the first"
    several = warning("several-hosts", "hardware", message, "`envlock drift` and `init --from` read them all")
    return hosts[0]._replace(findings=(*hosts[0].findings, several))


def _packages_of(environment: Path) -> list[Path]:
    if folders := site_folders(environment):
        return folders
    raise InputError("not a Python environment", "name a venv, or its site-packages", file=str(environment))


def _lock_id(path: Path) -> tuple[str | None, tuple[Finding, ...]]:
    if not path.exists():
        return None, ()
    try:
        project = Project(path)
        problem = why_stale(project)
    except InputError as bad:
        return None, (note("lock-unused", "image", f"the lock's identity is left out: {bad}", bad.fix),)

    if problem:
        return None, (
            note("lock-unused", "image", f"the lock's identity is left out: {problem.message}", problem.fix),
        )
    return check_fresh(project).lock_id, ()
