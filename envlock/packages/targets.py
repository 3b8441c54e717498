"""The Python, machine and glibc that packages are chosen for, and the wheels that suit them."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

from packaging.tags import compatible_tags, cpython_tags

from envlock.model.facts import Facts
from envlock.model.hardware import DEFAULT_PLATFORM, MACHINES, Platform
from envlock.model.packages import admits
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.index.pages import IndexFile

# What current torch wheels ask for, so a base of unknown glibc must have at least this.
ASSUMED_GLIBC = Dotted("2.28")
ANY_GLIBC = Dotted("2.99")
_UV_GLIBC_MINORS = (17, 28, *range(31, 41))
OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class InstallTarget(NamedTuple):
    python: Dotted
    platform: Platform = DEFAULT_PLATFORM
    glibc: Dotted = ASSUMED_GLIBC

    def __str__(self) -> str:
        return f"Python {self.python} on {self.platform} with glibc {self.glibc}"

    @property
    def uv_platform(self) -> str:
        """The platform by uv's name for it.

        uv knows only some glibc versions: the nearest that is not newer.
        """
        minor = max((m for m in _UV_GLIBC_MINORS if m <= self.glibc.series[1]), default=_UV_GLIBC_MINORS[0])
        return f"{MACHINES[self.platform]}-manylinux_2_{minor}"

    @property
    def markers(self) -> dict[str, str]:
        """The PEP 508 environment inside the image."""
        full = str(self.python) if len(self.python) > 2 else f"{self.python}.0"
        return {
            "python_version": str(self.python.series),
            "python_full_version": full,
            "implementation_version": full,
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": MACHINES[self.platform],
        }

    def rank(self, file: str) -> int | None:
        """Return 0 for the most specific wheel that installs here, None for a file that does not."""
        parts = file.removesuffix(".whl").split("-")
        if len(parts) < 5 or not file.endswith(".whl"):
            return None
        pythons, abis, platforms = (part.split(".") for part in parts[-3:])
        interfaces, machines = _ranks(self)
        first = [interfaces[pair] for pair in product(pythons, abis) if pair in interfaces]
        second = [machines[platform] for platform in platforms if platform in machines]
        if not (first and second):
            return None
        return (10**6 if platforms == ["any"] else 0) + min(first) * len(machines) + min(second)

    def takes(self, file: IndexFile) -> bool:
        """Say whether a file installs here, by its tags and by the Python that its page says it requires."""
        return self.rank(file.name) is not None and self.allows_python(file)

    def allows_python(self, file: IndexFile) -> bool:
        """Say whether this Python is one that the file's page says it requires."""
        try:
            return admits((file.requires_python or "").replace(" ", ""), f"{self.python.series}.99")
        except ValueError:
            return True

    def best(self, files: Iterable[IndexFile]) -> IndexFile | None:
        """Return the file of one release that an installer would take."""
        ranked = [
            (-rank, file.build, file.name, file)
            for file in files
            if (rank := self.rank(file.name)) is not None
        ]
        return max(ranked, key=lambda entry: entry[:3])[3] if ranked else None


def target_of(stack: Stack, facts: Facts) -> InstallTarget:
    assert stack.python, "packages are resolved for a stack with a Python"
    base = stack.base
    distro = facts.distros.get(base.distro or "") if base else None
    glibc = stack.glibc_in_use or (distro.glibc if distro else None)
    return InstallTarget(stack.python, stack.platform, glibc or ASSUMED_GLIBC)


@cache
def _ranks(target: InstallTarget) -> tuple[Mapping[tuple[str, str], int], Mapping[str, int]]:
    """Return the (interpreter, ABI) pairs and the platforms that install, in the order in which pip prefers
    them.
    """
    machine = MACHINES[target.platform]
    version = target.python.series
    platforms = []
    for minor in range(target.glibc.series[1], 4, -1):
        platforms += [f"manylinux_2_{minor}_{machine}"]
        platforms += [f"{OLD_NAMES[minor]}_{machine}"] if minor in OLD_NAMES else []

    platforms += [f"linux_{machine}", "any"]

    interpreter = "cp{}{}".format(*version)
    abi = interpreter + ("m" if version < (3, 8) else "")
    tags = [*cpython_tags(version, [abi], ["any"]), *compatible_tags(version, interpreter, ["any"])]
    pairs = dict.fromkeys((tag.interpreter, tag.abi) for tag in tags)
    return {pair: n for n, pair in enumerate(pairs)}, {platform: n for n, platform in enumerate(platforms)}
