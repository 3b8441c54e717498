"""What stays the same while the packages are tried on one stack after another."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.facts import Facts
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.packages.prebuilt import Listed, pages_for_stack
from envlock.packages.resolvers.files import check_installable, run
from envlock.packages.resolvers.resolution import Request, Resolution
from envlock.packages.sources.direct import UNKNOWN_VERSION, Pinned
from envlock.packages.targets import target_of
from envlock.system.progress import Progress, silent


class Wanted(NamedTuple):
    """The resolver's input, with URLs and paths pinned.

    Every requirement is by name. `direct` has the pin of each that was a URL or a path. `listed` has the
    files of the packages that come from find-links pages, or have a prebuilt wheel for each torch.
    """

    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    from_source: tuple[str, ...] = ()
    wheels_only: tuple[str, ...] = ()
    exclude_newer: str | None = None
    uv_options: tuple[str, ...] = ()
    hashes: Mapping[str, Collection[str]] = EMPTY
    direct: Mapping[str, Pinned] = EMPTY
    listed: Listed = EMPTY
    own_project: Mapping[str, str | None] = EMPTY

    @property
    def overridden(self) -> tuple[str, ...]:
        """The names of the packages that have an override."""
        return tuple(sorted(set(map(requirement_name, self.overrides))))

    @property
    def unversioned(self) -> tuple[str, ...]:
        """The sources that do not state their version, and so are taken to meet whatever is required."""
        return tuple(name for name, each in self.direct.items() if each.locked.version == UNKNOWN_VERSION)

    def in_image(self, packages: Mapping[str, LockedPackage]) -> dict[str, str | None]:
        """Return the versions of these packages and of the team's own project, which may state none."""
        versions = {name: package.version for name, package in packages.items()}
        return {**versions, **self.own_project}


class PackageJob(NamedTuple):
    """The packages to resolve. `kept` are the locked ones that should stay, and `upgrade` those to move."""

    spec: Spec
    wanted: Wanted
    facts: Facts
    indexes: Indexes
    kept: Mapping[str, LockedPackage] = EMPTY
    upgrade: frozenset[str] = frozenset()
    resolver: str = "uv"
    progress: Progress = silent

    @property
    def requested(self) -> dict[str, str]:
        """The requirements, by the name of their package."""
        return {requirement_name(text): text for text in sorted(self.wanted.requirements)}

    def request_for(self, stack: Stack) -> Request:
        """Return what to ask the resolver for a stack, apart from its build of torch."""
        wanted = self.wanted

        # An earlier requirement wins a clash. What is being upgraded goes first, and torch's family last.
        def priority(requirement: str) -> tuple[bool, bool]:
            name = requirement_name(requirement)
            return name in FAMILY, name not in self.upgrade

        pages = pages_for_stack(wanted.listed, stack, self.facts)
        return Request(
            requirements=tuple(sorted(dict.fromkeys(wanted.requirements), key=priority)),
            target=target_of(stack, self.facts),
            constraints=wanted.constraints,
            pages={name: files for name, files in pages.items() if name not in wanted.from_source},
            overrides=(*wanted.overrides, *wanted.unversioned),
            stubs=tuple(pinned.stub for pinned in wanted.direct.values()),
            exclude_newer=wanted.exclude_newer,
            from_source=wanted.from_source,
            wheels_only=wanted.wheels_only,
            uv_options=wanted.uv_options,
            hashes=wanted.hashes,
        )

    def resolve_without_torch(self, stack: Stack) -> Resolution:
        """Resolve the packages with torch's family left out, or raise `Unresolvable`."""
        request = self.request_for(stack)
        for pinned in self.wanted.direct.values():
            check_installable(pinned.locked, request.target)

        others = tuple(text for text in request.requirements if requirement_name(text) not in FAMILY)
        return run(request._replace(requirements=others, excluded=FAMILY), self.indexes)

    def with_fullest_base(self, stack: Stack) -> Stack:
        """Return the stack that packages are judged on.

        Its base has all the CUDA libraries that the file allows, since the solver takes such a base if a
        package turns out to need one.
        """
        base = stack.base
        image = self.spec.image
        if base and not image.base:
            variant = image.variant or "runtime"
            return stack._replace(
                base=base._replace(image="", variant=variant, cudnn=image.cudnn is not False)
            )
        if base and base.cuda:
            return stack
        return stack._replace(base=None)
