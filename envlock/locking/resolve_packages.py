"""Find packages that fit one stack: resolve, judge the wheels, rule out misfits, and resolve again."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.locking.package_job import PackageJob
from envlock.locking.ruled_out import RuledOut
from envlock.locking.stack_resolver import StackResolver
from envlock.model.codec import EMPTY
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, note, warning
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.model.wording import listed
from envlock.packages.family import FAMILY, with_locked_libraries
from envlock.packages.fit.run import JudgedWheels, brought_by_torch, judge_wheels
from envlock.packages.resolvers.files import Chosen
from envlock.packages.resolvers.resolution import Resolution, Unresolvable

MOST_ROUNDS = 40
_ROUNDS_BEFORE_READING_OLDER = 2

Faults = Mapping[str, tuple[Finding, ...]]


class Fitting(NamedTuple):
    """The packages resolve, and fit the stack. `held_back` says why some are older than they could be."""

    stack: Stack
    files: Mapping[str, Chosen]
    findings: tuple[Finding, ...]
    held_back: Mapping[str, str] = EMPTY


class WantsOlderTorch(NamedTuple):
    """The newest packages want an older torch than the stack's. `asked_by` are those that require it."""

    version: str
    asked_by: tuple[str, ...]


class Misfit(NamedTuple):
    """No allowed release of some package fits. `tried` are the releases of it that were read."""

    refusal: Refusal
    tried: Mapping[str, list[PackageFacts]]


class NoResolution(NamedTuple):
    """The requirements cannot all be met on this stack."""

    refusal: Refusal


Outcome = Fitting | WantsOlderTorch | Misfit | NoResolution


def resolve_packages(
    job: PackageJob, stack: Stack, torch_index: str, *, allow_older_torch: bool = False
) -> Outcome:
    """Try the job's packages on one stack, with torch from the index named `torch_index`.

    Only with `allow_older_torch` can the outcome be `WantsOlderTorch`. Without it, packages that want an
    older torch give way to older releases of themselves.
    """
    resolver = StackResolver(job, stack, torch_index)
    try:
        resolution = resolver.resolve_allowing_older_torch() if allow_older_torch else resolver.resolve()
        if version := resolver.older_torch_in(resolution):
            return WantsOlderTorch(version, _asking_for_torch(resolution, job))
        return _rule_out_misfits(resolution, resolver, stack, job)
    except Unresolvable as problem:
        return NoResolution(problem)


def _rule_out_misfits(
    first: Resolution, resolver: StackResolver, stack: Stack, job: PackageJob
) -> Fitting | Misfit:
    """Judge a resolution, and resolve again without the releases at fault, until it fits or cannot."""
    judged_on = job.with_fullest_base(stack)._replace(packages=())
    ruled_out = RuledOut(judged_on, resolver.target, resolver.indexes, job.facts)
    tried: dict[str, list[PackageFacts]] = {}
    first_faults: Faults = {}
    resolution = first

    for round_number in range(MOST_ROUNDS):
        fitting, judged = _judge(resolution, resolver, stack, job)
        if not judged.faults:
            return _with_remarks(fitting, first_faults, first, resolution, job)

        # Users are told of each package's first fault, which is that of the release they would expect.
        first_faults = {**judged.faults, **first_faults}
        for package in judged.packages:
            if package.name in judged.faults:
                tried.setdefault(package.name, []).append(package)
        if not all(map(ruled_out.could_help, judged.faults)):
            break

        for name, errors in judged.faults.items():
            release = resolution.packages[name]
            job.progress(f"{name} {release.version} does not fit; looking for a release that does")
            ruled_out.add(name, release, errors, read_older=round_number >= _ROUNDS_BEFORE_READING_OLDER)

        try:
            resolution = resolver.resolve(ruled_out.constraints, ruled_out.wheels_only)
        except Unresolvable:
            break

        # An old release that lacks an extra such as [cuda12] would resolve, and then run on the CPU.
        if set(resolution.missing_extras) - set(first.missing_extras):
            break
    else:
        first_faults = {name: (*errors, _gave_up(name, resolution)) for name, errors in first_faults.items()}

    findings = [finding for name in judged.faults for finding in first_faults[name]]
    return Misfit(Refusal(*findings), {name: tried[name] for name in tried if name in judged.faults})


def _judge(
    resolution: Resolution, resolver: StackResolver, stack: Stack, job: PackageJob
) -> tuple[Fitting, JudgedWheels]:
    """Read and judge a resolution's wheels. The `Fitting` holds only if the judgement has no faults."""
    files = resolver.choose_files(resolution)
    if stack.torch:
        versions = {name: file.locked.version for name, file in files.items()}
        stack = stack._replace(torch=with_locked_libraries(stack.torch, versions, brought_by_torch(files)))

    job.progress(f"checking that {len(files)} packages fit together")
    judged_on = job.with_fullest_base(stack)._replace(packages=())
    judged = judge_wheels(files, job.requested, judged_on, resolver.target, resolver.indexes, job.facts)
    return Fitting(stack._replace(packages=judged.packages), files, judged.findings), judged


def _asking_for_torch(resolution: Resolution, job: PackageJob) -> tuple[str, ...]:
    """Return what to blame for an older torch: the file's own limit, else the packages that require it."""
    requested = job.requested
    if requested.get("torch", "torch") != "torch":
        return (requested["torch"],)

    dependents = resolution.packages["torch"].via
    in_the_file = [name for name in dependents if name in requested and name not in FAMILY]
    return tuple(f"{name} {resolution.packages[name].version}" for name in in_the_file or dependents)


def _with_remarks(
    fitting: Fitting, faults: Faults, first: Resolution, last: Resolution, job: PackageJob
) -> Fitting:
    """Add the findings that say where the result differs from what pip would have installed."""
    in_both = first.packages.keys() & last.packages.keys()
    held_back = {name: errors[0].message for name, errors in faults.items() if name in in_both}

    findings = [*fitting.findings, *_older_torchaudio(last, fitting.stack, job)]
    for name, cause in held_back.items():
        message = f"took {name} {last.packages[name].version}, because {cause}"
        findings.append(note("package-repaired", "python", message))
    findings += _resolvers_remarks(last)
    return fitting._replace(findings=tuple(findings), held_back=held_back)


def _older_torchaudio(resolution: Resolution, stack: Stack, job: PackageJob) -> Iterator[Finding]:
    """Explain the choice of torchaudio. It no longer pins its torch, so pip would take a later one."""
    audio = resolution.packages.get("torchaudio")
    if not (stack.torch and audio):
        return

    was_given = "torchaudio" in job.kept or "==" in job.requested.get("torchaudio", "")
    if not was_given and audio.version.partition("+")[0] == stack.torch.torchaudio:
        message = f"took torchaudio {audio.version}, which was released for this torch"
        yield note("companion-matched", "python", message)


def _resolvers_remarks(resolution: Resolution) -> Iterator[Finding]:
    for cause in resolution.unreadable:
        yield note("package-repaired", "python", f"{cause}, so it was passed over")

    for name, extra in resolution.missing_extras:
        message = f"{name} {resolution.packages[name].version} has no extra named {extra!r}"
        fix = "check its spelling; nothing was installed for it"
        yield warning("package-extra-missing", "python", message, fix)

    if resolution.undated:
        names = listed(resolution.undated, 6)
        message = f"python.exclude_newer does not limit {names}, because the index gives no upload dates"
        fix = "limit their versions in python.constraints, or use an index that gives dates"
        yield warning("package-undated", "python", message, fix)


def _gave_up(name: str, resolution: Resolution) -> Finding:
    reached = resolution.packages[name].version if name in resolution.packages else "those tried"
    message = f"the search for a release of {name} that fits was given up at {reached}"
    fix = f'to go on from there, ask for "{name}<{reached}"'
    return note("package-search-stopped", "python", message, fix)
