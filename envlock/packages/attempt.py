"""One stack's packages: resolve, audit, and repair by ruling out the releases that do not fit."""

# Some imports are deferred, so that a solve starts its resolver sooner.
# ruff: noqa: PLC0415

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, note, warning
from envlock.model.packages import LockedPackage, PackageFacts, release_of, required_by
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import listed
from envlock.packages.family import FAMILY, local_part, pages_for, triton_page, with_locked_libraries
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.job import PackageJob, with_fullest_base
from envlock.packages.outcomes import Fitting, Misfit, NoResolution, Outcome, WantsOlderTorch
from envlock.packages.releases import by_release, read_package
from envlock.packages.resolvers.files import choose_files, run
from envlock.packages.resolvers.resolution import Request, Resolution, Resolved, Unresolvable
from envlock.packages.targets import target_of
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.fit import BETWEEN_PACKAGES, sorted_releases
from envlock.rules.packages.gpus import ceilings
from envlock.rules.packages.known import COMPANIONS, from_labels, library_ranges
from envlock.system.parallel import in_parallel

if TYPE_CHECKING:
    from envlock.packages.fit.run import JudgedWheels

MOST_REPAIRS = 40
_ROUNDS_BEFORE_READING_AHEAD = 2
_READ_AHEAD = 10


class PackageAttempt:
    """`index` is where torch comes from. With `discover`, the packages may ask for an older torch."""

    def __init__(self, job: PackageJob, stack: Stack, index: str = PYPI) -> None:
        self.job = job
        self.stack = stack
        self.index = index
        self.target = target_of(stack, job.facts)
        self.indexes = job.indexes.for_suffix(stack.torch.suffix if stack.torch else None)
        self.judged = stack._replace(base=with_fullest_base(job.spec, stack).base, packages=())
        self._request = job.request_for(stack)
        self._ruled_out: list[str] = []
        self._repaired: set[str] = set()

    def run(self, *, discover: bool = False) -> Outcome:
        try:
            resolution = self._resolve(discover)
            return self._older_torch_in(resolution) or self._rule_out_misfits(resolution)
        except Unresolvable as problem:
            return NoResolution(problem)

    def _rule_out_misfits(self, first: Resolution) -> Fitting | Misfit:
        """Judge the set, and resolve again without the releases at fault, until it fits or cannot."""
        resolution = first
        tried: dict[str, list[PackageFacts]] = {}
        faults: dict[str, tuple[Finding, ...]] = {}
        for round_ in range(MOST_REPAIRS):
            fitting, result = self._judge(resolution)
            if not result.faults:
                fitting = fitting._replace(findings=(*fitting.findings, *self._matched_audio(resolution)))
                return _with_repairs_told(fitting, faults, first, resolution)

            faults = {**result.faults, **faults}
            for package in result.packages:
                if package.name in result.faults:
                    tried.setdefault(package.name, []).append(package)
            if not all(self._may_have_a_fitting_release(name) for name in result.faults):
                break

            for name, errors in result.faults.items():
                self._rule_out(name, errors, resolution, round_)
            try:
                resolution = self._resolve(discover=False)
            except Unresolvable:
                break
            # An old release that lacks the extra would resolve, and run on the CPU.
            if set(resolution.missing_extras) - set(first.missing_extras):
                break
        else:
            faults = {name: (*errors, _gave_up(name, resolution)) for name, errors in faults.items()}

        findings = [finding for name in result.faults for finding in faults[name]]
        return Misfit(Refusal(*findings), {name: tried[name] for name in tried if name in result.faults})

    def _resolve(self, discover: bool) -> Resolution:
        job = self.job
        torch = self.stack.torch
        request = self._request._replace(
            constraints=(*self._request.constraints, *self._ruled_out),
            preferences=self._preferences(),
            wheels_only=(*self._request.wheels_only, *self._repaired),
        )
        if job.is_settled and not self._ruled_out and self._keeps_torch():
            request = request._replace(expected={name: pin.version for name, pin in job.kept.items()})
        if not torch:
            return _without_torch(run(request, self.indexes, job.resolver))

        family = pages_for(torch, self.index, self.target, self.indexes)
        triton = triton_page(self.index, self.target, self.indexes)
        request = request._replace(pages={**triton, **request.pages, **family})

        def resolve_with(pin: str, after_torch: Sequence[str] = ()) -> Resolution:
            before_torch = [text for text in request.requirements if text not in after_torch]
            # An override of torch frees it from the packages, and must not free it from the stack.
            overrides = [pin if requirement_name(text) == "torch" else text for text in request.overrides]
            pinned = request._replace(
                requirements=(*before_torch, pin, *after_torch), overrides=tuple(overrides)
            )
            return run(pinned, self.indexes, job.resolver)

        if discover and job.spec.torch:
            this_or_older = f"torch<={torch.version},{job.spec.torch.version}".rstrip(",")
            resolution = resolve_with(this_or_older)
            # The resolver gives each requirement its newest release in turn. Only a package that needs torch
            # may hold torch back for that. One that torch itself pins, such as Triton, must give way.
            if self._older_torch_in(resolution) and (others := _not_needing_torch(request, resolution)):
                resolution = resolve_with(this_or_older, after_torch=others)
        else:
            resolution = resolve_with(f"torch=={torch.version}")

        version, _, suffix = resolution.packages["torch"].version.partition("+")
        if version == str(torch.version) and suffix not in ("", torch.suffix):
            # A mirror that merges PyPI with PyTorch's index offers every suffix.
            return resolve_with(f"torch==={torch.version}")
        return resolution

    def _older_torch_in(self, resolution: Resolution) -> WantsOlderTorch | None:
        if not self.stack.torch:
            return None
        found = resolution.packages["torch"]
        version = found.version.partition("+")[0]
        if version == str(self.stack.torch.version):
            return None

        requested = self.job.requested
        if requested.get("torch", "torch") != "torch":
            return WantsOlderTorch(version, (requested["torch"],))
        named = [name for name in found.via if name in requested and name not in FAMILY]
        asking = (f"{name} {resolution.packages[name].version}" for name in named or found.via)
        return WantsOlderTorch(version, tuple(asking))

    def _matched_audio(self, resolution: Resolution) -> Iterable[Finding]:
        """Explain a torchaudio that is older than the newest.

        torchaudio no longer pins its torch, so an installer would take a later one than envlock does.
        """
        torch = self.stack.torch
        audio = resolution.packages.get("torchaudio")
        is_new_choice = "torchaudio" not in self.job.kept and "==" not in self.job.requested.get(
            "torchaudio", ""
        )
        if torch and audio and is_new_choice and audio.version.partition("+")[0] == torch.torchaudio:
            message = f"took torchaudio {audio.version}, which was released for this torch"
            yield note("companion-matched", "python", message)

    def _keeps_torch(self) -> bool:
        torch = self.stack.torch
        locked = self.job.kept.get("torch")
        return not torch or bool(locked and locked.version in (torch.label, str(torch.version)))

    def _preferences(self) -> dict[str, str]:
        kept = {name: package.version for name, package in self.job.kept.items()}
        if not (torch := self.stack.torch):
            return kept
        local = f"+{torch.suffix}" if self.index == PYTORCH else ""
        matched = {"torchvision": torch.torchvision, "torchaudio": torch.torchaudio}
        family = {n: f"{v}{local}" for n, v in matched.items() if v and n not in self.job.upgrade}
        if self._keeps_torch():
            return {**family, **kept}
        return {**{name: version for name, version in kept.items() if name not in FAMILY}, **family}

    def _judge(self, resolution: Resolution) -> tuple[Fitting, "JudgedWheels"]:
        from envlock.packages.fit.run import brought_by_torch, judge_wheels

        job = self.job
        torch = self.stack.torch
        wheels = choose_files(resolution, self._request, self.indexes, job.kept, job.wanted.direct)
        torchs = brought_by_torch(wheels)
        if torch:
            torch = with_locked_libraries(
                torch, {n: wheel.locked.version for n, wheel in wheels.items()}, torchs
            )
            wheels = {
                name: wheel._replace(locked=self._placed(name, wheel.locked, torch, torchs))
                for name, wheel in wheels.items()
            }

        job.progress(f"auditing {len(wheels)} packages")
        result = judge_wheels(
            wheels, job.requested, self.judged._replace(torch=torch), self.target, self.indexes, job.facts
        )
        return Fitting(
            self.stack._replace(torch=torch, packages=result.packages), wheels, result.findings
        ), result

    def _placed(
        self, name: str, package: LockedPackage, torch: TorchBuild, torchs: set[str]
    ) -> LockedPackage:
        """Return a locked package with its index and its tie to torch.

        A wheelhouse's wheels are locked under the index that they would come from elsewhere.
        """
        package = package._replace(via_torch=name in torchs or name in COMPANIONS)
        old = self.job.kept.get(name)
        if self.indexes.wheelhouse is None or name not in FAMILY or (old and old.file == package.file):
            return package
        from_pytorch = local_part(package.version) or (name == "torch" and not torch.on_pypi)
        return package._replace(index=PYTORCH if from_pytorch else PYPI)

    def _may_have_a_fitting_release(self, name: str) -> bool:
        """Say whether older releases are worth a try. They are not where the name fixes the CUDA, say."""
        facts = self.job.facts
        if any(ceilings(name, self.stack, facts)):
            return True
        known = library_ranges(name, facts)
        hopeless = known and all(errors_of(release, self.judged, facts) for release in known)
        return not (hopeless or from_labels(PackageFacts(name)).cuda)

    def _rule_out(self, name: str, errors: Sequence[Finding], resolution: Resolution, round_: int) -> None:
        """Keep the resolver from this release, and from all others that are known not to fit."""
        version = resolution.packages[name].version
        self.job.progress(f"{name} {version} does not fit; looking for a release that does")
        if together := [each.proposes for each in errors if each.code in BETWEEN_PACKAGES and each.proposes]:
            self._ruled_out += together
            return

        # An old release that has no wheel would pass the audit only because there is nothing to read.
        if self.target.best(resolution.packages[name].files):
            self._repaired.add(name)
        self._ruled_out.append("numpy<2" if name == "numpy" else f"{name}!={version}")
        if round_ >= _ROUNDS_BEFORE_READING_AHEAD:
            self._ruled_out += self._misfits_before(name, resolution.packages[name], errors)

        self._ruled_out += [name + ceiling for ceiling in ceilings(name, self.stack, self.job.facts)]
        if self.indexes.wheelhouse is None and resolution.packages[name].index not in self.indexes.extras:
            fitting, failing = sorted_releases(PackageFacts(name), self.judged, self.job.facts)
            known = [
                release.version
                for release in (*fitting, *failing, *library_ranges(name, self.job.facts))
                if release.version
            ]
            self._ruled_out += [f"{name}!={release.version}" for release in failing if release.version]
            self._ruled_out += [f"{name}>={min(known, key=release_of)}"] if known else []

    def _misfits_before(self, name: str, release: Resolved, errors: Sequence[Finding]) -> list[str]:
        """Read the next older releases at once, and rule out those that have the same fault."""
        if not release.files or release.index == PYTORCH:
            return []
        listed = by_release(self.indexes.files(name, release.index), f"<{release.version}")
        codes = {finding.code for finding in errors}

        def has_the_fault(version: str) -> bool:
            package = read_package(f"{name}=={version}", self.judged, self.indexes, self.job.facts)
            return any(finding.code in codes for finding in errors_of(package, self.judged, self.job.facts))

        faulty = in_parallel(has_the_fault, list(listed)[:_READ_AHEAD])
        return [f"{name}!={version}" for version in faulty if faulty[version]]


def _not_needing_torch(request: Request, resolution: Resolution) -> list[str]:
    """Return the requirements that do not bring in torch."""
    return [
        text
        for text in request.requirements
        if "torch" not in required_by([requirement_name(text)], resolution.packages)
    ]


def _gave_up(name: str, resolution: Resolution) -> Finding:
    reached = resolution.packages[name].version if name in resolution.packages else "those tried"
    message = f"the search for a release of {name} that fits was given up at {reached}"
    return note(
        "package-search-stopped", "python", message, f'to go on from there, ask for "{name}<{reached}"'
    )


def _without_torch(resolution: Resolution) -> Resolution:
    if torch := resolution.packages.get("torch"):
        message = (
            f"the file says torch = false, and {' and '.join(torch.via) or 'python.packages'} requires torch"
        )
        raise Refusal(error("torch-required", "python", message, "remove torch = false, or that package"))
    return resolution


def _with_repairs_told(
    fitting: Fitting, faults: Mapping[str, tuple[Finding, ...]], first: Resolution, last: Resolution
) -> Fitting:
    stayed = first.packages.keys() & last.packages.keys()
    held_back = {name: errors[0].message for name, errors in faults.items() if name in stayed}
    notes = [
        note("package-repaired", "python", f"took {name} {last.packages[name].version}, because {cause}")
        for name, cause in held_back.items()
    ]
    notes += [
        note("package-repaired", "python", f"{cause}, so it was passed over") for cause in last.unreadable
    ]
    findings = (*fitting.findings, *notes, *_missing_extras(last), *_undated(last))
    return fitting._replace(findings=findings, held_back=held_back)


def _undated(resolution: Resolution) -> Iterable[Finding]:
    if resolution.undated:
        message = (
            f"python.exclude_newer does not limit {listed(resolution.undated, 6)}, "
            "because the index gives no upload dates"
        )
        fix = "limit their versions in python.constraints, or use an index that gives dates"
        yield warning("package-undated", "python", message, fix)


def _missing_extras(resolution: Resolution) -> Iterable[Finding]:
    for name, extra in resolution.missing_extras:
        message = f"{name} {resolution.packages[name].version} has no extra named {extra!r}"
        yield warning(
            "package-extra-missing", "python", message, "check its spelling; nothing was installed for it"
        )
