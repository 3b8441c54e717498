"""Locking the packages that build the sources, such as setuptools."""

from collections.abc import Mapping, Sequence

from envlock.locking.gather_requirements import Gathered
from envlock.locking.options import SolveOptions
from envlock.locking.source_builds import Source
from envlock.model.errors import Refusal
from envlock.model.extensions import Extension, Extensions
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, admits, is_torch_binary, required_by
from envlock.model.requirement import requirement_name
from envlock.packages.resolvers.files import choose_files, run
from envlock.packages.resolvers.resolution import Request, Unresolvable
from envlock.packages.targets import target_of
from envlock.project import Project

Packages = Mapping[str, LockedPackage]
# Older ones need the standard library's distutils, which Debian's Python and Python 3.12 lack.
_SETUPTOOLS_THAT_BUILDS = ">=66.1"


def lock_build_tools(
    sources: Sequence[Source],
    gathered: Gathered,
    project: Project,
    lock: Lock,
    previous: Lock | None,
    options: SolveOptions,
) -> Extensions:
    """Resolve all the build requirements together; if they clash, resolve each source's by themselves."""
    if not sources:
        return Extensions()
    built = {source.extension.name for source in sources}
    needs = {
        source.extension.name: (*source.facts.needs.tools, *project.spec.build.requires) for source in sources
    }
    requested = tuple(
        sorted({need for each in needs.values() for need in each if requirement_name(need) not in built})
    )

    old = previous.extensions if previous and not options.frees("all") else Extensions()
    if previous and _still_holds(old, sources, requested, previous, lock, options):
        return old
    resolver = _ToolResolver(
        gathered, project, lock, {n: p for n, p in old.requires.items() if not options.frees(n)}
    )
    try:
        shared = resolver.resolve(requested, "the sources")
    except Refusal:
        shared = {}

    requires: dict[str, LockedPackage] = {}
    extensions = []
    for number, (extension, _) in enumerate(sources):
        own_needs = [need for need in needs[extension.name] if requirement_name(need) not in built]
        tools = required_by(
            map(requirement_name, own_needs), shared or resolver.resolve(own_needs, extension.name)
        )
        if extension.imports_torch:
            tools = resolver.imported_by_torch | tools
        tools = {name: pin._replace(via=(), via_torch=False) for name, pin in sorted(tools.items())}

        differing = {name: pin for name, pin in tools.items() if requires.setdefault(name, pin) != pin}
        earlier = _earlier_sources(extension, needs[extension.name], sources[:number], gathered)
        names = (*(name for name in tools if name not in differing), *earlier)
        extensions.append(extension._replace(tools=names, own_tools=differing))

    own = None if extensions[-1].sha256 else extensions.pop()
    return Extensions(
        sources=tuple(extensions), requested=requested, requires=dict(sorted(requires.items())), project=own
    )


def _still_holds(
    old: Extensions,
    sources: Sequence[Source],
    requested: tuple[str, ...],
    previous: Lock,
    lock: Lock,
    options: SolveOptions,
) -> bool:
    same_sources = [each._replace(tools=None, own_tools={}) for each in old.all] == [
        each.extension for each in sources
    ]
    same_image = (previous.python, previous.base_facts, previous.packages) == (
        lock.python,
        lock.base_facts,
        lock.packages,
    )
    return (
        same_sources
        and same_image
        and old.requested == requested
        and not options.upgrade & old.requires.keys()
    )


def _earlier_sources(
    extension: Extension, needs: Sequence[str], earlier: Sequence[Source], gathered: Gathered
) -> list[str]:
    """Return the earlier sources that one source's build can import.

    A build may import the sources that it requires, and an extension those that are listed before it.
    """
    wanted = {
        *map(requirement_name, needs),
        *(gathered.extensions if extension.name in gathered.extensions else ()),
    }
    return [source.extension.name for source in earlier if source.extension.name in wanted]


def _fit_to_build(wheels: Packages) -> Packages:
    """Return the image's packages whose versions a build should share."""
    return {
        name: pin
        for name, pin in wheels.items()
        if name != "setuptools" or admits(_SETUPTOOLS_THAT_BUILDS, pin.version)
    }


class _ToolResolver:
    """torch's own binaries are mounted into a build; the rest of what it imports is installed there."""

    def __init__(self, gathered: Gathered, project: Project, lock: Lock, kept: Packages) -> None:
        self._indexes = gathered.sources.indexes.for_suffix(lock.suffix)
        self._mounted = tuple(name for name, pin in lock.packages.items() if is_torch_binary(name, pin))
        self._request = Request(
            requirements=(),
            target=target_of(lock.stack(project.spec), project.facts),
            preferences={name: pin.version for name, pin in {**kept, **_fit_to_build(lock.wheels)}.items()},
            excluded=self._mounted,
            exclude_newer=gathered.wanted.exclude_newer,
            wheels_only=(":all:",),
        )
        self._kept = {**kept, **lock.wheels}
        of_torch = required_by(["torch"], lock.wheels)
        self.imported_by_torch = {name: pin for name, pin in of_torch.items() if name not in self._mounted}

    def resolve(self, needs: Sequence[str], who: str) -> dict[str, LockedPackage]:
        wanted = tuple(need for need in needs if requirement_name(need) not in self._mounted)
        request = self._request._replace(requirements=wanted)
        try:
            chosen = choose_files(run(request, self._indexes), request, self._indexes, self._kept)
        except Unresolvable as problem:
            first = problem.findings[0]
            raise Refusal(
                first._replace(message=f"the build requirements of {who} cannot be met: {first.message}")
            ) from None
        return {name: file.locked for name, file in chosen.items()}
