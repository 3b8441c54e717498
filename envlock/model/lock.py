"""The `[lock]` table: what `solve` chose, with the facts that it was judged by."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from envlock.model.bases import Base, parse_digest, parse_image
from envlock.model.build_inputs import AptName, BuildInputs
from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.extensions import Extensions
from envlock.model.hardware import DEFAULT_PLATFORM, Host, Platform
from envlock.model.packages import LockedPackage, PackageFacts, PackageName
from envlock.model.spec import Spec
from envlock.model.spec.python import parse_links
from envlock.model.stack import Stack
from envlock.model.system import Addition, Runtime
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, parse_suffix


def _parse_arch_list(text: str) -> str:
    if not re.fullmatch(r"[0-9]+\.[0-9]a?(?:\+PTX)?(?:;[0-9]+\.[0-9]a?(?:\+PTX)?)*", text):
        raise InputError(
            f"{text!r} is not a locked arch list", "set build.arch_list instead, and solve again"
        )
    return text


class Lock(NamedTuple):
    """Written by `envlock solve`."""

    inputs: Annotated[str, Key("A hash of the meaning of the rest of the file.")]
    driver_floor: Annotated[
        Dotted, Key("The oldest driver that runs the image's CUDA; its gate may ask more.")
    ]
    base_image: Annotated[str, Key("The base's name.", parse_image)]
    base_digest: Annotated[str | None, Key("The base's digest.", parse_digest)] = None
    platform: Platform = DEFAULT_PLATFORM
    python: Dotted | None = None
    torch: Dotted | None = None
    suffix: Annotated[str | None, Key("The wheel suffix.", parse_suffix)] = None
    arch_list: Annotated[str | None, Key("TORCH_CUDA_ARCH_LIST.", _parse_arch_list)] = None
    seal: Annotated[str | None, Key("A hash of this table, which shows that `solve` wrote it.")] = None
    stated: Annotated[str | None, Key("A hash of what the files that the top names required.")] = None
    stack_only: Annotated[bool, Key("No packages are locked yet.")] = False
    requested: Annotated[tuple[str, ...], Key("The python.packages that were resolved.")] = ()
    overridden: Annotated[tuple[PackageName, ...], Key("The packages that overrides decided.")] = ()
    replaced: Annotated[
        Mapping[PackageName, PackageName], Key("Packages that were left out, and what stands in for each.")
    ] = EMPTY
    find_links: Annotated[tuple[str, ...], Key("The pages that wheels come from.", parse_links)] = ()
    hosts: Annotated[tuple[Host, ...], Key("The pools' GPUs and drivers, as they were understood.")] = ()
    base: Annotated[Base, Key("The facts of the base.")] = Base()
    builder: Annotated[Base | None, Key("The image that extensions are compiled in.")] = None
    wheel: Annotated[TorchBuild | None, Key("The facts of the torch build.")] = None
    audit: Annotated[tuple[PackageFacts, ...], Key("The facts of the other GPU packages.")] = ()
    build: Annotated[BuildInputs, Key("What the build fetches besides wheels.")] = BuildInputs()
    extensions: Annotated[Extensions, Key("What is compiled, and with what.")] = Extensions()
    runtime: Annotated[Runtime, Key("What the packages need of the running image.")] = Runtime()
    system: Annotated[Mapping[AptName, Addition], Key("What was added, and for whom.")] = EMPTY
    packages: Mapping[PackageName, LockedPackage] = EMPTY

    @property
    def wheels(self) -> dict[str, LockedPackage]:
        """The packages that are not built from source."""
        return {name: package for name, package in self.packages.items() if package.is_wheel}

    @property
    def has_local_files(self) -> bool:
        places = [
            *(source.source for source in self.extensions.sources),
            *(p.url for p in self.packages.values()),
        ]
        return any(place and place.startswith(".") for place in places)

    @property
    def compiler_image(self) -> Base | None:
        """The image that sources are compiled in: the CUDA builder, or for plain C the base itself."""
        has_c = any(source.language == "c" for source in self.extensions.all)
        return self.builder or (self.base_facts if has_c else None)

    @property
    def base_facts(self) -> Base:
        return self.base._replace(image=self.base_image, digest=self.base_digest)

    @property
    def torch_build(self) -> TorchBuild | None:
        if self.torch is None:
            return None
        facts = self.wheel or TorchBuild()
        return facts._replace(version=self.torch, suffix=self.suffix, platform=self.platform)

    def with_base(self, base: Base) -> "Lock":
        facts = base._replace(image="", digest=None)
        return self._replace(base_image=base.image, base_digest=base.digest, base=facts)

    def with_torch(self, build: TorchBuild) -> "Lock":
        facts = build._replace(version=None, suffix=None, platform=DEFAULT_PLATFORM)
        return self._replace(torch=build.version, suffix=build.suffix, wheel=facts)

    def stack(self, spec: Spec) -> Stack:
        """Return the locked stack on the locked hosts. Replace `hosts` to judge it on others."""
        return Stack(
            hosts=self.hosts,
            platform=self.platform,
            base=self.base_facts,
            torch=self.torch_build,
            python=self.python,
            packages=self.audit,
            builds_extension=self.builder is not None,
            builder=self.builder,
            arch_list=self.arch_list,
            compat=spec.policy.compat,
            arch_list_unused=self.builder is None,
        )
