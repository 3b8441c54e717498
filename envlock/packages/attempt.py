"""One stack's packages: resolve, audit, and repair by ruling out the releases that do not fit."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.errors import Refusal
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, note, warning
from envlock.model.packages import LockedPackage, PackageFacts, canonical_name, release_of
from envlock.model.spec import Spec
from envlock.model.spec.python import requirement_name
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.packages.audit.run import Audit, audit, errors_of, required_by
from envlock.packages.family import FAMILY, local_part, pages_for, with_locked_libraries
from envlock.packages.index.client import Indexes
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.resolution import Request, Resolution, Unresolvable
from envlock.packages.resolvers.wheels import Chosen, choose_wheels, run
from envlock.packages.targets import target_of
from envlock.rules.packages.fit import sorted_releases
from envlock.rules.packages.gpus import ceilings
from envlock.rules.packages.known import COMPANIONS, eras, from_labels
from envlock.system.progress import Progress, silent

MOST_REPAIRS = 8


class Job(NamedTuple):
    """What stays the same from one stack to the next. `kept` are the locked wheels not to upgrade."""

    spec: Spec
    facts: Facts
    indexes: Indexes
    kept: Mapping[str, LockedPackage] = EMPTY
    upgrade: frozenset[str] = frozenset()
    resolver: str = "uv"
    progress: Progress = silent

    @property
    def requested(self) -> dict[str, str]:
        """The requirements by name. Those that are compiled as extensions are the build's business."""
        pairs = ((requirement_name(text), text) for text in sorted(self.spec.python.packages))
        return {name: text for name, text in pairs if name not in self.compiled}

    @property
    def compiled(self) -> tuple[str, ...]:
        found = (re.match(r"\s*(\w[\w.-]*)\s*(?:$|[\[<>=!~;])", text) for text in self.spec.build.extensions)
        return tuple(sorted({canonical_name(match[1]) for match in found if match} - {"torch"}))

    def requirements(self) -> tuple[str, ...]:
        """The resolver settles them in this order: what is being upgraded first, torch's family last."""

        def order(text: str) -> tuple[bool, bool, str]:
            name = requirement_name(text)
            return name in FAMILY, name not in self.upgrade, text

        wanted = {text for text in self.spec.python.packages if requirement_name(text) not in self.compiled}
        return tuple(sorted(wanted, key=order))


class Outcome(NamedTuple):
    stack: Stack
    wheels: Mapping[str, Chosen]
    findings: tuple[Finding, ...]


class OtherTorch(Exception):
    """The newest packages want an older torch than the stack's. `asked_by` are those that require torch."""

    def __init__(self, version: str, asked_by: Iterable[str]) -> None:
        self.version, self.asked_by = version, tuple(asked_by)


class Misfit(Refusal):
    """No allowed release of some package fits. `tried` are the releases of it that were read."""

    def __init__(self, findings: Iterable[Finding], tried: Mapping[str, list[PackageFacts]]) -> None:
        super().__init__(*findings)
        self.tried = tried


class Attempt:
    """`index` is where torch comes from. With `discover`, the packages may ask for an older torch."""

    def __init__(self, job: Job, stack: Stack, index: str = PYPI) -> None:
        self.job, self.stack, self.index = job, stack, index
        self.target = target_of(stack, job.facts)
        self.indexes = job.indexes.for_suffix(stack.torch.suffix if stack.torch else None)
        self.judged = stack._replace(base=generous_base(job.spec, stack).base, packages=())
        self._ruled_out: list[str] = []

    def run(self, *, discover: bool = False) -> Outcome:
        resolution = first_resolution = self._resolve(discover)
        tried: dict[str, list[PackageFacts]] = {}
        faults: dict[str, tuple[Finding, ...]] = {}
        for _ in range(MOST_REPAIRS):
            outcome, result = self._audit(resolution)
            if not result.faults:
                notes = (*_repairs(faults, first_resolution, resolution), *_missing_extras(resolution))
                return outcome._replace(findings=(*outcome.findings, *notes))
            faults = {**result.faults, **faults}
            for package in result.packages:
                if package.name in result.faults:
                    tried.setdefault(package.name, []).append(package)
            if not all(self._mendable(name) for name in result.faults):
                break
            for name in result.faults:
                self._rule_out(name, resolution)
            try:
                resolution = self._resolve(False)
            except Unresolvable:
                break
            # An old release that lacks the extra would resolve, and run on the CPU.
            if set(resolution.missing_extras) - set(first_resolution.missing_extras):
                break
        stuck = {name: releases for name, releases in tried.items() if name in result.faults}
        raise Misfit((finding for name in result.faults for finding in faults[name]), stuck)

    def _resolve(self, discover: bool) -> Resolution:
        job, torch = self.job, self.stack.torch
        request = Request(
            job.requirements(),
            self.target,
            tuple(self._ruled_out),
            self._preferences(),
            excluded=job.compiled,
        )
        if not torch:
            return _without_torch(run(request, self.indexes, job.resolver))
        pages = pages_for(torch, self.index, self.target, self.indexes)
        wanted = f"torch=={torch.version}"
        if discover and job.spec.torch:
            wanted = ",".join(filter(None, (f"torch<={torch.version}", job.spec.torch.version)))
        request = request._replace(pages=pages)
        resolution = run(
            request._replace(requirements=(*request.requirements, wanted)), self.indexes, job.resolver
        )
        found = resolution.packages["torch"]
        if found.version.partition("+")[0] != str(torch.version):
            named = [name for name in found.via if name in job.requested and name not in FAMILY]
            asking = (f"{name} {resolution.packages[name].version}" for name in named or found.via)
            own = job.requested.get("torch", "torch")
            raise OtherTorch(found.version.partition("+")[0], [own] if own != "torch" else asking)
        if local_part(found.version) not in ("", torch.suffix):
            # A mirror that merges PyPI with PyTorch's index offers every suffix.
            exact = (*request.requirements, f"torch==={torch.version}")
            return run(request._replace(requirements=exact), self.indexes, job.resolver)
        return resolution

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

    def _audit(self, resolution: Resolution) -> tuple[Outcome, Audit]:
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
        return Outcome(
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

    def _mendable(self, name: str) -> bool:
        """Every cupy-cuda12x is for CUDA 12, and no TensorFlow that the catalog knows is for CUDA 13."""
        facts = self.job.facts
        if any(ceilings(name, self.stack, facts)):
            return True
        known = eras(name, facts)
        hopeless = known and all(errors_of(release, self.judged, facts) for release in known)
        return not (hopeless or from_labels(PackageFacts(name)).cuda)

    def _rule_out(self, name: str, resolution: Resolution) -> None:
        """This release, and at one stroke all that the catalog knows not to fit."""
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


def generous_base(spec: Spec, stack: Stack) -> Stack:
    """The stack with the fullest base that the file allows: the solver takes it if a package needs it."""
    base, image = stack.base, spec.image
    if base and not image.base:
        return stack._replace(
            base=base._replace(image="", variant=image.variant or "runtime", cudnn=image.cudnn is not False)
        )
    return stack if base and base.cuda else stack._replace(base=None)


def _without_torch(resolution: Resolution) -> Resolution:
    if torch := resolution.packages.get("torch"):
        message = (
            f"the file says torch = false, and {' and '.join(torch.via) or 'python.packages'} requires torch"
        )
        raise Refusal(error("torch-required", "python", message, "remove torch = false, or that package"))
    return resolution


def _repairs(
    faults: Mapping[str, tuple[Finding, ...]], first: Resolution, last: Resolution
) -> Iterable[Finding]:
    for name, errors in faults.items():
        if name in last.packages and name in first.packages:
            message = f"took {name} {last.packages[name].version}, because {errors[0].message}"
            yield note("package-repaired", "python", message)


def _missing_extras(resolution: Resolution) -> Iterable[Finding]:
    for name, extra in resolution.missing_extras:
        message = f"{name} {resolution.packages[name].version} has no extra named {extra!r}"
        yield warning(
            "package-extra-missing", "python", message, "check its spelling; nothing was installed for it"
        )
