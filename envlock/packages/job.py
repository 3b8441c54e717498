"""What stays the same while the packages are tried on one stack after another."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.facts import Facts
from envlock.model.packages import LockedPackage
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.packages.prebuilt import pages_for_stack
from envlock.packages.resolvers.files import check_installable, run
from envlock.packages.resolvers.resolution import Request, Resolution
from envlock.packages.targets import target_of
from envlock.packages.wanted import Wanted
from envlock.system.progress import Progress, silent


class PackageJob(NamedTuple):
    """`kept` are the locked packages that are not to be upgraded.

    `is_settled` says that nothing is known to have changed since they were locked.
    """

    spec: Spec
    wanted: Wanted
    facts: Facts
    indexes: Indexes
    kept: Mapping[str, LockedPackage] = EMPTY
    upgrade: frozenset[str] = frozenset()
    resolver: str = "uv"
    progress: Progress = silent
    is_settled: bool = False

    @property
    def requested(self) -> dict[str, str]:
        """The requirements by name."""
        return {requirement_name(text): text for text in sorted(self.wanted.requirements)}

    def request_for(self, stack: Stack) -> Request:
        """Return the request for all but torch's own build.

        The resolver settles requirements in their order: what is being upgraded first, torch's family last.
        """
        wanted = self.wanted

        def order(text: str) -> tuple[bool, bool]:
            name = requirement_name(text)
            return name in FAMILY, name not in self.upgrade

        pages = pages_for_stack(wanted.listed, stack, self.facts)
        return Request(
            requirements=tuple(sorted(dict.fromkeys(wanted.requirements), key=order)),
            target=target_of(stack, self.facts),
            constraints=wanted.constraints,
            pages={name: files for name, files in pages.items() if name not in wanted.from_source},
            overrides=(*wanted.overrides, *wanted.unversioned),
            stubs=tuple(pinned.stub for pinned in wanted.direct.values()),
            exclude_newer=wanted.exclude_newer,
            from_source=wanted.from_source,
            wheels_only=wanted.wheels_only,
        )

    def resolve_without_torch(self, stack: Stack) -> Resolution:
        """Resolve the packages by themselves, or raise `Unresolvable`."""
        request = self.request_for(stack)
        for pinned in self.wanted.direct.values():
            check_installable(pinned.locked, request.target)
        others = tuple(text for text in request.requirements if requirement_name(text) not in FAMILY)
        return run(request._replace(requirements=others, excluded=FAMILY), self.indexes)


def with_fullest_base(spec: Spec, stack: Stack) -> Stack:
    """Return the stack with the fullest base that the file allows: the solver takes it if a package
    needs it.
    """
    base = stack.base
    image = spec.image
    if base and not image.base:
        return stack._replace(
            base=base._replace(image="", variant=image.variant or "runtime", cudnn=image.cudnn is not False)
        )
    return stack if base and base.cuda else stack._replace(base=None)
