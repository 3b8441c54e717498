"""The capabilities there are: the catalog's, and a team's own."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.archs import Arch
from envlock.model.errors import InputError, suggest
from envlock.model.facts import Facts
from envlock.model.spec.capabilities import CapabilitySpec
from envlock.model.tables.capabilities import BuiltInCapability, CapabilityPython, LibraryPath
from envlock.model.versions import Dotted

Own = Mapping[str, CapabilitySpec]


class Capability(NamedTuple):
    """`kernel_target` is what an extension must be compiled for to use it: a plain or a specific target."""

    name: str
    description: str = ""
    min_gpu: Arch | None = None
    kernel_target: str = ""
    needs_compiler: bool = False
    use: str = ""
    built_in: bool = False
    own: CapabilitySpec = CapabilitySpec()
    needs_cuda_headers: bool = False
    builds_on: str = ""


def spelling(name: str) -> str:
    """Return what is left of a name when case and punctuation are ignored."""
    return re.sub(r"[\s._-]", "", name.lower())


def all_capabilities(facts: Facts, own: Own) -> dict[str, Capability]:
    """Return the capabilities by every spelling and alias, the built-in ones first."""
    found: dict[str, Capability] = {}
    mine = {spelling(name): (name, row) for name, row in own.items()}
    for row in facts.table(BuiltInCapability):
        _, extra = mine.pop(spelling(row.capability), ("", CapabilitySpec()))
        capability = Capability(
            name=row.capability,
            description=extra.description or row.description,
            min_gpu=max(filter(None, (row.min_gpu, extra.min_capability)), default=None),
            kernel_target=row.kernel_target,
            needs_compiler=row.needs_compiler,
            use=row.use,
            built_in=True,
            own=extra,
            needs_cuda_headers=row.needs_cuda_headers,
            builds_on=row.builds_on,
        )
        found |= dict.fromkeys(map(spelling, (capability.name, *row.aliases)), capability)

    for key, (name, extra) in mine.items():
        found[key] = Capability(name, extra.description or "", extra.min_capability, own=extra)
    return found


def find_capability(name: str, facts: Facts, own: Own) -> Capability:
    known = all_capabilities(facts, own)
    if capability := known.get(spelling(name)):
        return capability
    names = dict.fromkeys(capability.name for capability in known.values())
    raise InputError(
        f"there is no capability {name!r}",
        f"{suggest(name, names)} (your own are defined as [capabilities.NAME])",
    )


def library_paths(capability: Capability, gpu: Arch | None, facts: Facts) -> list[LibraryPath]:
    """Return the paths for one GPU, or for any; oldest torch first."""
    paths = (row for row in facts.table(LibraryPath) if row.capability == capability.name)
    fitting = (path for path in paths if gpu is None or path.first_gpu <= gpu <= (path.last_gpu or gpu))
    return sorted(fitting, key=lambda path: path.min_torch)


def last_python(capability: Capability, torch: Dotted, facts: Facts) -> Dotted | None:
    limits = [
        (row.from_torch, row.last_python)
        for row in facts.table(CapabilityPython)
        if row.capability == capability.name
    ]
    return max((limit for limit in limits if torch >= limit[0]), default=(None, None))[1]
