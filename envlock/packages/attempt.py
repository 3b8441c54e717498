"""One stack's packages: resolve, audit, and repair by ruling out the releases that do not fit."""

from collections.abc import Iterable, Mapping

from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, note, warning
from envlock.model.packages import LockedPackage, PackageFacts, release_of
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.packages.audit.run import Audit, audit, errors_of, required_by
from envlock.packages.family import FAMILY, local_part, pages_for, with_locked_libraries
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.job import Job, with_fullest_base
from envlock.packages.outcomes import Fitting, Misfit, NoResolution, Outcome, WantsOlderTorch
from envlock.packages.resolvers.resolution import Request, Resolution, Unresolvable
from envlock.packages.resolvers.wheels import choose_wheels, run
from envlock.packages.targets import target_of
from envlock.rules.packages.fit import sorted_releases
from envlock.rules.packages.gpus import ceilings
from envlock.rules.packages.known import COMPANIONS, eras, from_labels

MOST_REPAIRS = 8


class Attempt:
    """`index` is where torch comes from. With `discover`, the packages may ask for an older torch."""

    def __init__(self, job: Job, stack: Stack, index: str = PYPI) -> None:
        self.job, self.stack, self.index = job, stack, index
        self.target = target_of(stack, job.facts)
        self.indexes = job.indexes.for_suffix(stack.torch.suffix if stack.torch else None)
        self.judged = stack._replace(base=with_fullest_base(job.spec, stack).base, packages=())
        self._ruled_out: list[str] = []

    def run(self, *, discover: bool = False) -> Outcome:
        try:
            resolution = self._resolve(discover)
            return self._older_torch_in(resolution) or self._repair(resolution)
        except Unresolvable as problem:
            return NoResolution(problem)

    def _repair(self, first: Resolution) -> Fitting | Misfit:
        """Audit the set, and resolve again without the releases at fault, until it fits or cannot."""
        resolution = first
        tried: dict[str, list[PackageFacts]] = {}
        faults: dict[str, tuple[Finding, ...]] = {}
        for _ in range(MOST_REPAIRS):
            fitting, result = self._audit(resolution)
            if not result.faults:
                return _with_repairs_told(fitting, faults, first, resolution)

            faults = {**result.faults, **faults}
            for package in result.packages:
                if package.name in result.faults:
                    tried.setdefault(package.name, []).append(package)
            if not all(self._may_have_a_fitting_release(name) for name in result.faults):
                break

            for name in result.faults:
                self._rule_out(name, resolution)
            try:
                resolution = self._resolve(discover=False)
            except Unresolvable:
                break
            # An old release that lacks the extra would resolve, and run on the CPU.
            if set(resolution.missing_extras) - set(first.missing_extras):
                break

        errors = [finding for name in result.faults for finding in faults[name]]
        return Misfit(Refusal(*errors), {name: tried[name] for name in tried if name in result.faults})

    def _resolve(self, discover: bool) -> Resolution:
        job, torch = self.job, self.stack.torch
        request = Request(
            requirements=job.requirements(),
            target=self.target,
            constraints=tuple(self._ruled_out),
            preferences=self._preferences(),
            excluded=job.compiled,
        )
        if not torch:
            return _without_torch(run(request, self.indexes, job.resolver))

        request = request._replace(pages=pages_for(torch, self.index, self.target, self.indexes))

        def resolve_with(wanted: str) -> Resolution:
            with_torch = request._replace(requirements=(*request.requirements, wanted))
            return run(with_torch, self.indexes, job.resolver)

        if discover and job.spec.torch:
            resolution = resolve_with(f"torch<={torch.version},{job.spec.torch.version}".rstrip(","))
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

    def _preferences(self) -> dict[str, str]:
        kept = {name: package.version for name, package in self.job.kept.items()}
        if not (torch := self.stack.torch):
            return kept
        local = f"+{torch.suffix}" if self.index == PYTORCH else ""
        same_torch = kept.get("torch") in (torch.label, str(torch.version))
        matched = {"torchvision": torch.torchvision, "torchaudio": torch.torchaudio}
        family = {n: f"{v}{local}" for n, v in matched.items() if v and n not in self.job.upgrade}
        if same_torch:
            return {**family, **kept}
        return {**{name: version for name, version in kept.items() if name not in FAMILY}, **family}

    def _audit(self, resolution: Resolution) -> tuple[Fitting, Audit]:
        job, torch = self.job, self.stack.torch
        wheels = choose_wheels(resolution, self.target, self.indexes, job.kept)
        torchs = required_by("torch", wheels)
        if torch:
            torch = with_locked_libraries(
                torch, {n: wheel.locked.version for n, wheel in wheels.items()}, torchs
            )
            wheels = {
                name: wheel._replace(locked=self._placed(name, wheel.locked, torch, torchs))
                for name, wheel in wheels.items()
            }
        job.progress(f"auditing {len(wheels)} packages")
        result = audit(
            wheels, job.requested, self.judged._replace(torch=torch), self.target, self.indexes, job.facts
        )
        return Fitting(
            self.stack._replace(torch=torch, packages=result.packages), wheels, result.findings
        ), result

    def _placed(
        self, name: str, package: LockedPackage, torch: TorchBuild, torchs: set[str]
    ) -> LockedPackage:
        """A wheelhouse's wheels are locked under the index that they would come from elsewhere."""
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
        known = eras(name, facts)
        hopeless = known and all(errors_of(release, self.judged, facts) for release in known)
        return not (hopeless or from_labels(PackageFacts(name)).cuda)

    def _rule_out(self, name: str, resolution: Resolution) -> None:
        """Keep the resolver from this release, and from all others that the catalog knows not to fit."""
        version = resolution.packages[name].version
        self.job.progress(f"{name} {version} does not fit; looking for a release that does")
        self._ruled_out.append("numpy<2" if name == "numpy" else f"{name}!={version}")
        self._ruled_out += [name + ceiling for ceiling in ceilings(name, self.stack, self.job.facts)]
        if self.indexes.wheelhouse is None and resolution.packages[name].index not in self.indexes.extras:
            fitting, failing = sorted_releases(PackageFacts(name), self.judged, self.job.facts)
            known = [
                release.version
                for release in (*fitting, *failing, *eras(name, self.job.facts))
                if release.version
            ]
            self._ruled_out += [f"{name}!={release.version}" for release in failing if release.version]
            self._ruled_out += [f"{name}>={min(known, key=release_of)}"] if known else []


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
    findings = (*fitting.findings, *notes, *_missing_extras(last))
    return fitting._replace(findings=findings, held_back=held_back)


def _missing_extras(resolution: Resolution) -> Iterable[Finding]:
    for name, extra in resolution.missing_extras:
        message = f"{name} {resolution.packages[name].version} has no extra named {extra!r}"
        yield warning(
            "package-extra-missing", "python", message, "check its spelling; nothing was installed for it"
        )
