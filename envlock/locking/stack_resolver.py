"""Run the resolver for one stack: its Python, its glibc and its build of torch."""

from collections.abc import Mapping, Sequence

from envlock.locking.package_job import PackageJob
from envlock.model.errors import Refusal
from envlock.model.findings import error
from envlock.model.packages import LockedPackage, required_by
from envlock.model.requirement import requirement_name
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY, local_part, pages_for, triton_page
from envlock.packages.fit.run import brought_by_torch
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.files import Chosen, choose_files, run
from envlock.packages.resolvers.resolution import Request, Resolution
from envlock.rules.packages.known import COMPANIONS


class StackResolver:
    """Resolves a job's packages for one stack, with torch from the index named `torch_index`."""

    def __init__(self, job: PackageJob, stack: Stack, torch_index: str) -> None:
        self._job = job
        self._torch = stack.torch
        self._torch_index = torch_index
        self.indexes = job.indexes.for_suffix(stack.torch and stack.torch.suffix)

        request = job.request_for(stack)
        self.target = request.target
        pages = request.pages
        if stack.torch:
            triton = triton_page(torch_index, self.target, self.indexes)
            family = pages_for(stack.torch, torch_index, self.target, self.indexes)
            pages = {**triton, **pages, **family}
        self._request = request._replace(pages=pages, preferences=self._preferred_versions())

    def resolve(self, constraints: Sequence[str] = (), wheels_only: Sequence[str] = ()) -> Resolution:
        """Resolve with the stack's own torch, and any further limits. Raise `Unresolvable` on a clash."""
        request = self._request._replace(
            constraints=(*self._request.constraints, *constraints),
            wheels_only=(*self._request.wheels_only, *wheels_only),
        )
        if self._torch:
            return self._resolve_with_torch(request, f"torch=={self._torch.version}")

        resolution = self._run(request)
        _refuse_torch_in(resolution)
        return resolution

    def resolve_allowing_older_torch(self) -> Resolution:
        """Resolve with the stack's torch, or with an older one if the newest packages require that."""
        wish = self._job.spec.torch
        if not (self._torch and wish):
            return self.resolve()

        this_or_older = f"torch<={self._torch.version},{wish.version}".rstrip(",")
        resolution = self._resolve_with_torch(self._request, this_or_older)
        if not self.older_torch_in(resolution):
            return resolution

        # The resolver gives each requirement its newest release in turn. Only a package that needs torch
        # may hold torch back for that. One that torch itself pins, such as Triton, must give way.
        others = [text for text in self._request.requirements if not _brings_torch(text, resolution)]
        if not others:
            return resolution
        return self._resolve_with_torch(self._request, this_or_older, after_torch=others)

    def older_torch_in(self, resolution: Resolution) -> str | None:
        """Return the version of the resolved torch, if that is not the stack's."""
        if not self._torch:
            return None
        version = resolution.packages["torch"].version.partition("+")[0]
        if version == str(self._torch.version):
            return None
        return version

    def choose_files(self, resolution: Resolution) -> dict[str, Chosen]:
        """Return one hashed file for each resolved package."""
        job = self._job
        files = choose_files(resolution, self._request, self.indexes, job.kept, job.wanted.direct)
        if not self._torch:
            return files

        moves_with_torch = brought_by_torch(files).union(COMPANIONS)
        for name, file in files.items():
            index = self._index_to_lock(name, file.locked)
            locked = file.locked._replace(index=index, via_torch=name in moves_with_torch)
            files[name] = file._replace(locked=locked)
        return files

    def _resolve_with_torch(
        self, request: Request, torch: str, after_torch: Sequence[str] = ()
    ) -> Resolution:
        assert self._torch
        resolution = self._run(_with_requirement_of_torch(request, torch, after_torch))

        # A mirror that merges PyPI with PyTorch's index offers every suffix. === asks for PyPI's own build.
        version, _, suffix = resolution.packages["torch"].version.partition("+")
        if version == str(self._torch.version) and suffix not in ("", self._torch.suffix):
            return self._run(_with_requirement_of_torch(request, f"torch==={version}"))
        return resolution

    def _run(self, request: Request) -> Resolution:
        return run(request, self.indexes, self._job.resolver)

    def _preferred_versions(self) -> Mapping[str, str]:
        """Return the locked versions, and the torchvision and torchaudio that were released with torch."""
        job = self._job
        torch = self._torch
        kept = {name: package.version for name, package in job.kept.items()}
        if not torch:
            return kept

        suffix = f"+{torch.suffix}" if self._torch_index == PYTORCH else ""
        companions = {}
        for name, version in (("torchvision", torch.torchvision), ("torchaudio", torch.torchaudio)):
            if version and name not in job.upgrade:
                companions[name] = f"{version}{suffix}"

        if kept.get("torch") in (torch.label, str(torch.version)):
            return {**companions, **kept}

        # torch moves, so its locked companions are of no use.
        others = {name: version for name, version in kept.items() if name not in FAMILY}
        return {**others, **companions}

    def _index_to_lock(self, name: str, package: LockedPackage) -> str:
        """Return a package's index. torch's family from a wheelhouse gets the one that publishes it."""
        assert self._torch
        old = self._job.kept.get(name)
        if self.indexes.wheelhouse is None or name not in FAMILY or (old and old.file == package.file):
            return package.index
        if local_part(package.version) or (name == "torch" and not self._torch.on_pypi):
            return PYTORCH
        return PYPI


def _with_requirement_of_torch(request: Request, torch: str, after_torch: Sequence[str] = ()) -> Request:
    """Add a requirement of torch, last but for the requirements in `after_torch`."""
    before_torch = [text for text in request.requirements if text not in after_torch]

    # An override of torch frees it from what the packages require. It must not free it from the stack.
    overrides = [torch if requirement_name(text) == "torch" else text for text in request.overrides]
    return request._replace(requirements=(*before_torch, torch, *after_torch), overrides=tuple(overrides))


def _brings_torch(requirement: str, resolution: Resolution) -> bool:
    return "torch" in required_by([requirement_name(requirement)], resolution.packages)


def _refuse_torch_in(resolution: Resolution) -> None:
    if torch := resolution.packages.get("torch"):
        who = " and ".join(torch.via) or "python.packages"
        message = f"the file says torch = false, and {who} requires torch"
        raise Refusal(error("torch-required", "python", message, "remove torch = false, or that package"))
