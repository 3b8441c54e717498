"""What can come of trying the packages on one stack."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.errors import Refusal
from envlock.model.findings import Finding
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.packages.resolvers.files import Chosen


class Fitting(NamedTuple):
    """The packages resolve and pass the audit. `held_back` says why a package is older than it could be."""

    stack: Stack
    files: Mapping[str, Chosen]
    findings: tuple[Finding, ...]
    held_back: Mapping[str, str] = EMPTY


class WantsOlderTorch(NamedTuple):
    """The newest packages want an older torch than the stack's. `asked_by` are those that require torch."""

    version: str
    asked_by: tuple[str, ...]


class Misfit(NamedTuple):
    """No allowed release of some package fits. `tried` are the releases of it that were read."""

    refusal: Refusal
    tried: Mapping[str, list[PackageFacts]]


class NoResolution(NamedTuple):
    """The requirements cannot all be met on this stack."""

    refusal: Refusal


class TorchAbsent(NamedTuple):
    """No index has the stack's torch."""


Outcome = Fitting | WantsOlderTorch | Misfit | NoResolution | TorchAbsent
