"""What stays the same while the packages are tried on one stack after another."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.facts import Facts
from envlock.model.packages import LockedPackage, canonical_name
from envlock.model.spec import Spec
from envlock.model.spec.python import requirement_name
from envlock.model.stack import Stack
from envlock.packages.family import FAMILY
from envlock.packages.index.client import Indexes
from envlock.system.progress import Progress, silent


class Job(NamedTuple):
    """`kept` are the locked wheels not to upgrade."""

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


def with_fullest_base(spec: Spec, stack: Stack) -> Stack:
    """The stack with the fullest base that the file allows: the solver takes it if a package needs it."""
    base, image = stack.base, spec.image
    if base and not image.base:
        return stack._replace(
            base=base._replace(image="", variant=image.variant or "runtime", cudnn=image.cudnn is not False)
        )
    return stack if base and base.cuda else stack._replace(base=None)
