"""Locking and fetching what a build needs besides wheels: uv, Python and apt packages."""

from collections.abc import Iterator
from pathlib import Path

from envlock.catalog.tables import Catalog
from envlock.history.saving import save_replaced
from envlock.image.base.config import is_stock
from envlock.image.base.fetch import contents_of
from envlock.image.inputs.apt import AptUpgrade
from envlock.image.inputs.apt_files import archive_roots, fetch_debs
from envlock.image.inputs.pythons import fetch_python
from envlock.image.inputs.uv import fetch_installer
from envlock.lockfile.disk import replace_text
from envlock.locking.bases import read_base, read_local_base
from envlock.locking.input_choices import AptPending, InputChooser, kept_inputs
from envlock.locking.options import SolveOptions
from envlock.model.bases import Base
from envlock.model.build_inputs import UV_PATH, BuildInputs
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, note, verdict_of, warning
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.wording import listed
from envlock.project import LockedProject, Project
from envlock.project.judging import judge_lock
from envlock.system.downloads import verify_file
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings

Locked = tuple[Lock, tuple[Finding, ...]]


def lock_build_inputs(project: Project, lock: Lock, previous: Lock | None, options: SolveOptions) -> Locked:
    """Return the lock with `build` filled in. What cannot be pinned from here is left pending.

    What `previous` pinned is kept while it still fits, unless `upgrade` has all, image, python, uv or apt.
    """
    chooser = InputChooser(project, lock, options.settings, options.progress, offline=options.no_registry)
    apt = _apt_upgrade(options, project.spec)
    inputs = chooser.choose(kept_inputs(previous, lock, options.upgrade), apt)
    unavailable = chooser.unavailable
    if previous and inputs.chosen_for == previous.build.chosen_for:
        # apt was not asked again, so what it lacked then, it still lacks.
        unavailable = unavailable or [name for name in previous.runtime.lacking if name in lock.system]

    findings = [*map(_left_open, chooser.gaps), *_unavailable(unavailable, lock)]
    if previous:
        findings += _apt_unmoved(apt, previous.build, inputs)
    for base in filter(None, (lock.base_facts, lock.builder)):
        if base.local_id:
            message = f"{base.image} is pinned by its id in this machine's engine, and not in a registry"
            fix = "to build elsewhere, push it and solve again, or carry it with `envlock bundle`"
            findings.append(note("base-local", "image", message, fix))
    return _with_inputs(lock, inputs, unavailable), tuple(dict.fromkeys(findings))


def _apt_upgrade(options: SolveOptions, spec: Spec) -> AptUpgrade:
    """Return which apt packages `--upgrade apt` and `--upgrade apt:NAME` free."""
    named = [text for text in sorted(options.upgrade) if text.startswith("apt:")]
    return AptUpgrade(
        everything="apt" in options.upgrade,
        names=tuple(text.removeprefix("apt:") for text in named),
        pinned=tuple(text.partition("=")[0] for text in spec.image.apt if "=" in text),
    )


def _apt_unmoved(upgrade: AptUpgrade, before: BuildInputs, after: BuildInputs) -> list[Finding]:
    moved = {package.name for package in after.apt if package not in before.apt}
    unmoved = [name for name in upgrade.names if name not in moved]
    if upgrade.everything and not moved:
        unmoved = ["the image's apt packages"]
    if not unmoved:
        return []
    message = (
        f"nothing newer was taken for {listed(unmoved)}: the archives have none, or it is pinned or held"
    )
    return [note("upgrade-blocked", "image", message)]


def pin_the_rest(project: LockedProject, settings: Settings, progress: Progress = silent) -> Locked:
    """Return the lock with all pinned that `solve` had to leave open.

    If that is nothing, nothing is contacted.
    """
    before = project.full_lock
    lock = before.with_base(_pinned(before.base_facts, before, project.facts, settings, progress))
    if lock.builder:
        lock = lock._replace(builder=_pinned(lock.builder, lock, project.facts, settings, progress))
    if lock == before and lock.build.uv and not lock.build.pending:
        return lock, ()

    # The image's real config may be stricter than what the stack was judged by.
    findings = judge_lock(project, lock.stack(project.spec))
    if verdict_of(findings) == "fails":
        raise Refusal(*(finding for finding in findings if finding.severity == "error"))
    chooser = InputChooser(project, lock, settings, progress, downloads=True)
    inputs = chooser.choose(kept_inputs(before, lock, frozenset()), AptUpgrade())
    if chooser.gaps:
        raise chooser.gaps[0]

    message = "the lock now also pins what `solve` could not, such as the base's digest"
    pinned = warning("pinned-by-build", "image", message, f"commit {project.document.name}")
    return _with_inputs(lock, inputs, chooser.unavailable), (
        pinned,
        *_unavailable(chooser.unavailable, lock),
        *(finding for finding in findings if finding.undecided),
    )


def pinned_project(
    project: LockedProject, settings: Settings, progress: Progress = silent
) -> tuple[LockedProject, tuple[Finding, ...]]:
    """Return the project after `pin_the_rest`, whose pins are written into its file."""
    lock, findings = pin_the_rest(project, settings, progress)
    document = project.document.with_lock(lock)
    replace_text(project.path, project.document.text, document.text, lambda: save_replaced(project))
    return LockedProject(project.path, document, project.facts), findings


def fetch_build_inputs(
    lock: Lock, settings: Settings, progress: Progress = silent, *, bundle: Path | None = None
) -> dict[str, Path]:
    """Return where each of `lock.build.files` is on this disk, once it is verified."""
    if bundle:
        return {
            path: verify_file(bundle / path, sha256, "image") for path, sha256 in lock.build.files.items()
        }
    return dict(_downloads(lock, settings, progress))


def _downloads(lock: Lock, settings: Settings, progress: Progress) -> Iterator[tuple[str, Path]]:
    inputs = lock.build
    if inputs.uv:
        yield UV_PATH, fetch_installer(inputs.uv, lock.platform, settings)
    for stage, base in ((inputs.final, lock.base_facts), (inputs.builder, lock.compiler_image)):
        if stage.python:
            progress(f"getting Python {stage.python.version}")
            yield stage.python_path, fetch_python(stage.python, lock.platform, settings)
        if stage.apt and base:
            progress(f"getting {len(stage.apt)} apt packages")
            files = fetch_debs(stage.apt, _archives(base, lock, settings, progress), settings)
            yield from zip(map(stage.deb_path, stage.apt), files, strict=True)


def _archives(base: Base, lock: Lock, settings: Settings, progress: Progress) -> Iterator[str]:
    # NVIDIA's devel image has the sources of its base image, whose files are far fewer to read.
    alike = is_stock(base) and is_stock(lock.base_facts) and base.distro == lock.base.distro
    contents = contents_of(lock.base_facts if alike else base, lock.platform, settings, progress)
    yield from archive_roots(contents.archives, lock.build.apt_days, Catalog.load(), settings)


def _left_open(problem: SurroundingsError) -> Finding:
    fix = "`envlock build` pins it" + (f"; to pin it now, {problem.fix}" if problem.fix else "")
    return (note if isinstance(problem, AptPending) else warning)(
        "inputs-unpinned", "image", problem.message, fix
    )


def _with_inputs(lock: Lock, inputs: BuildInputs, unavailable: list[str]) -> Lock:
    lacking = tuple(dict.fromkeys((*lock.runtime.lacking, *unavailable)))
    return lock._replace(build=inputs, runtime=lock.runtime._replace(lacking=lacking))


def _unavailable(names: list[str], lock: Lock) -> Iterator[Finding]:
    for name in names:
        message = f"the base's archives have no {name}, which {listed(lock.system[name].for_)} needs"
        yield gap("system-missing", "image", message, "add what takes its place to image.apt")


def _pinned(base: Base, lock: Lock, facts: Facts, settings: Settings, progress: Progress) -> Base:
    if base.local_id or (base.digest and base.origin == "config"):
        return base
    progress(f"pinning {base.image}")
    try:
        found = read_base(base, lock.platform, facts, settings, progress)
    except SurroundingsError:
        if local := read_local_base(base, lock.platform, facts, settings, progress):
            return local
        raise

    if found.status == "missing":
        return read_local_base(base, lock.platform, facts, settings, progress) or _missing(base)
    return found


def _missing(base: Base) -> Base:
    fix = "run `envlock solve --upgrade image` for a tag that is published"
    raise Refusal(error("image-tag-missing", "image", f"{base.image} is not in its registry", fix))
