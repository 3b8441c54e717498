"""The chain from GPU to the user's code, as the rules judge it."""

from typing import Literal, NamedTuple

from envlock.model.bases import Base
from envlock.model.hardware import DEFAULT_PLATFORM, Host, Platform
from envlock.model.packages import PackageFacts
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted

Compat = Literal["minor", "strict", "forward"]


class Stack(NamedTuple):
    """Any part may be left out; the rules judge what is there.

    Extensions are compiled in `builder` where there is a build stage, else in `base`. `toolkit` (nvcc's
    version), `gcc` and `glibc` override what those images imply. `arch_list_unused` says that the list is
    only set in the image, and nothing has been compiled with it. `takes_newest` says that an installer,
    and not the solver, chooses from a package's range. `is_trial` says that only the faults matter, so the
    rules do not search for a release that would mend them. `base_as_is` says that the base is run as it is,
    and not as envlock builds on it.
    """

    hosts: tuple[Host, ...] = ()
    platform: Platform = DEFAULT_PLATFORM
    base: Base | None = None
    torch: TorchBuild | None = None
    python: Dotted | None = None
    packages: tuple[PackageFacts, ...] = ()
    glibc: Dotted | None = None
    builds_extension: bool = False
    builder: Base | None = None
    toolkit: Dotted | None = None
    gcc: Dotted | None = None
    arch_list: str | None = None
    compat: Compat = "minor"
    arch_list_unused: bool = False
    takes_newest: bool = False
    is_trial: bool = False
    base_as_is: bool = False

    @property
    def holds_compat_driver(self) -> bool:
        """Whether the image has NVIDIA's compat driver. A build removes it unless the policy counts on it."""
        stays = self.base_as_is or self.compat == "forward"
        return bool(self.base and self.base.compat and stays)

    @property
    def python_in_use(self) -> Dotted | None:
        return self.python or (self.base.python if self.base else None)

    @property
    def glibc_in_use(self) -> Dotted | None:
        return self.glibc or (self.base.glibc if self.base else None)
