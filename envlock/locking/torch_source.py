"""Decide which index a stack's torch comes from."""

from envlock.locking.package_job import PackageJob
from envlock.model.stack import Stack
from envlock.packages.family import torch_file
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.targets import target_of


class TorchSource:
    """PyPI is trusted to have the builds that the catalog lists for it, until it has lacked one."""

    def __init__(self, job: PackageJob) -> None:
        self._job = job
        self._trusts_pypi = True

    def index_for(self, stack: Stack) -> str | None:
        """Return the name of the index to take the stack's torch from, or None if none has it."""
        job = self._job
        if not stack.torch:
            return PYPI

        only_pypi = bool(job.spec.torch and job.spec.torch.source == "pypi")
        could_be_pypi = stack.torch.on_pypi and job.indexes.wheelhouse is None
        if could_be_pypi and (only_pypi or not self._is_locked_from_pytorch(stack)):
            if self._trusts_pypi or self._has(stack, PYPI):
                return PYPI
            # A site whose mirror of PyPI is partial is unlikely to reach PyTorch's public index.
            if only_pypi or not job.indexes.settings.torch_index:
                return None

        # A wheelhouse answers under this name too.
        if self._has(stack, PYTORCH):
            return PYTORCH
        return None

    def check_pypi(self, stack: Stack) -> bool:
        """Return whether PyPI really has the stack's torch. If not, it is trusted no longer."""
        has_it = stack.torch is None or self._has(stack, PYPI)
        if not has_it:
            self._trusts_pypi = False
        return has_it

    def _is_locked_from_pytorch(self, stack: Stack) -> bool:
        locked = self._job.kept.get("torch")
        return bool(
            locked and stack.torch and locked.index == PYTORCH and locked.version == stack.torch.label
        )

    def _has(self, stack: Stack, index: str) -> bool:
        assert stack.torch
        indexes = self._job.indexes.for_suffix(stack.torch.suffix)
        return torch_file(stack.torch, index, target_of(stack, self._job.facts), indexes) is not None
