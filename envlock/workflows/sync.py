"""`sync`: a venv on this machine that holds exactly the lock."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.lockfile.disk import DEFAULT_FILE
from envlock.locking.extensions import sources_of
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, Verdict, error, in_order, note, verdict_of, warning
from envlock.model.identity import digest_of
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.wording import all_of, count_of, listed
from envlock.packages.sources.store import Sources
from envlock.project import File
from envlock.project.judging import open_locked
from envlock.system.parallel import in_parallel
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.venvs.machine import Machine, read_machine, wheel_for
from envlock.venvs.sources import SourceBuilder, has_nvcc
from envlock.venvs.unlocked import unlocked_requirements
from envlock.venvs.venv import Venv
from envlock.venvs.wheels import fetch_wheels


class Synced(NamedTuple):
    """`packages` has the version of all that the venv now holds. `installed` and `removed` are the changes.

    `other_files` are the packages for which this machine's wheel stands in for the locked one.
    `left_out` are the locked packages that the venv lacks.
    """

    verdict: Verdict
    findings: tuple[Finding, ...]
    venv: str
    packages: Mapping[str, str]
    installed: tuple[str, ...]
    removed: tuple[str, ...]
    other_files: tuple[str, ...]
    left_out: tuple[str, ...]


def sync(
    file: File = DEFAULT_FILE,
    *,
    venv: File | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Synced:
    """Make `venv`, by default .venv beside the lock, hold the locked packages and no others."""
    project = open_locked(file)
    lock = project.full_lock
    assert lock.python
    settings = settings or load_settings()
    sources = sources_of(project, settings)

    folder = Path(venv or project.folder / ".venv")
    target = Venv(folder, lock.python, settings)
    target.claim()
    machine = read_machine(target.python)

    locked = lock.wheels
    found = in_parallel(lambda name: wheel_for(machine, name, locked[name], sources.indexes), list(locked))
    wheels = {name: wheel for name, wheel in found.items() if wheel}

    installed, removed = _sync_wheels(target, wheels, lock, sources, progress)
    built, of_sources = _sync_sources(SourceBuilder(target, machine, project.spec, lock, sources), progress)
    findings = [*_about_wheels(lock, wheels, machine), *of_sources, *_unlocked(target, machine, lock, folder)]

    packages = {name: each.version for name, each in sorted(target.distributions().items())}
    wanted = {*lock.packages, *(source.name for source in lock.extensions.all)}
    return Synced(
        verdict=verdict_of(findings),
        findings=in_order(findings),
        venv=str(folder),
        packages=packages,
        installed=tuple(sorted([*installed, *built])),
        removed=tuple(sorted(removed)),
        other_files=tuple(_stand_ins(lock, wheels)),
        left_out=tuple(sorted(wanted - packages.keys())),
    )


def _sync_wheels(
    venv: Venv, wheels: Mapping[str, LockedPackage], lock: Lock, sources: Sources, progress: Progress
) -> tuple[set[str], set[str]]:
    """Install the wheels that the venv lacks, and remove what is not locked. Return the names of both."""
    origins = venv.origins()
    strangers = venv.distributions().keys() - wheels.keys() - {each.name for each in lock.extensions.all}
    names = {name for name, wheel in wheels.items() if origins.get(name) != wheel.sha256}
    # Removing opencv-python also removes the files of opencv-python-headless.
    names |= venv.sharing_files_with(strangers) & wheels.keys()

    # Nothing is removed until all is fetched, so that a failed download leaves the venv as it was.
    if names:
        progress(f"getting {count_of(len(names), 'package')}")
    fetched = fetch_wheels({name: wheels[name] for name in names}, sources)

    venv.forget(names)
    venv.uninstall(strangers)
    venv.install(fetched)
    venv.remember({name: wheels[name].sha256 for name in names})
    return names, strangers


def _stand_ins(lock: Lock, wheels: Mapping[str, LockedPackage]) -> list[str]:
    return [name for name, wheel in sorted(wheels.items()) if wheel != lock.packages[name]]


def _about_wheels(lock: Lock, wheels: Mapping[str, LockedPackage], machine: Machine) -> Iterator[Finding]:
    if others := _stand_ins(lock, wheels):
        message = (
            f"took this machine's wheels of {listed(others)} at the locked versions, "
            f"because the locked files are for {lock.platform} and do not install here"
        )
        yield note("sync-other-files", "python", message)

    if absent := sorted(lock.wheels.keys() - wheels.keys()):
        message = f"left out {all_of(absent)}: the locked version has no wheel for this machine ({machine})"
        yield warning("sync-left-out", "python", message, "the image has everything: use `envlock run`")


def _unlocked(venv: Venv, machine: Machine, lock: Lock, folder: Path) -> Iterator[Finding]:
    for name, user in unlocked_requirements(venv, machine, lock).items():
        message = f"{user} also needs {name} on {machine}, and the lock, which is for the image, lacks it"
        fix = f"if you miss it, run `uv pip install --python {folder} {name}` after each sync"
        yield warning("sync-unlocked", "python", message, fix)


def _sync_sources(builder: SourceBuilder, progress: Progress) -> tuple[list[str], list[Finding]]:
    """Build each source that has changed. Return their names, and what went amiss."""
    venv = builder.venv
    origins = venv.origins()
    built = []
    findings: list[Finding] = []
    for source in builder.lock.extensions.all:
        origin = _origin_of(source, origins.get("torch", ""), builder)
        # The team's folders are not locked by content, and may have a new entry point.
        if origins.get(source.name) == origin and not builder.is_own(source):
            continue

        progress(f"building {source.name}")
        is_installed, finding = _build(source, builder)
        findings += filter(None, [finding])
        if is_installed:
            venv.remember({source.name: origin})
            built.append(source.name)
        else:
            venv.uninstall({source.name} & venv.distributions().keys())
    return built, findings


def _origin_of(source: Extension, torch: str, builder: SourceBuilder) -> str:
    """Return a hash that changes whenever a source has to be built again."""
    parts = [source.sha256, *sorted(map("=".join, builder.spec.build.env.items()))]
    if source.imports_torch:
        parts += [torch, builder.lock.arch_list or ""]
    return digest_of(" ".join(parts))


def _build(source: Extension, builder: SourceBuilder) -> tuple[bool, Finding | None]:
    """Install a source. Return whether it is in the venv now, and what went amiss."""
    # The team's own code is tried all the same: it often builds without its kernels.
    lacks_nvcc = source.language == "cuda" and not has_nvcc()
    if lacks_nvcc and not builder.is_own(source):
        message = f"left out {source.name}: it compiles CUDA code, and this machine has no nvcc"
        return False, warning("sync-left-out", "python", message, "the image has it: use `envlock run`")

    output = builder.install(source, editable=builder.is_own(source))
    if output is None:
        return True, None

    # Some build backends, such as setuptools before 64, make no editable installs.
    if builder.is_own(source) and builder.install(source, editable=False) is None:
        message = f"{source.name} is installed as a copy, because its editable install failed:\n{output}"
        return True, warning("sync-not-editable", "python", message, "run `envlock sync` after each edit")

    message = f"left out {source.name}, because it does not build on this machine:\n{output}"
    is_foreign = source.language != "python" and not builder.machine.is_of(builder.lock.platform)
    if lacks_nvcc or is_foreign:
        return False, warning("sync-left-out", "python", message, "the image has it: use `envlock run`")
    return False, error("sync-build-failed", "python", message, "mend that, and run `envlock sync` again")
