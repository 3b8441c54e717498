"""Resolving with old wheels whose metadata uv refuses, such as those that require `torch>=1.7.*`."""

import re

from envlock.binaries.archives import open_wheel
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.resolution import Stub
from envlock.packages.resolvers.sdists import is_release
from envlock.packages.resolvers.stubs import as_uv_settings
from envlock.packages.sources.direct import stub_of_wheel
from envlock.packages.targets import InstallTarget
from envlock.requirements.metadata import readable_requirements

_REFUSED = r"Metadata for `([\w.-]+)` \(v([^)]+)\) could not be parsed"


class OldWheels:
    """The wheels that uv had to be told of. `unreadable` maps a constraint to the reason for it.

    Nothing is cached: uv passes over such a release where another will do, and a cache would change that.
    """

    def __init__(self, target: InstallTarget, indexes: Indexes) -> None:
        self._target = target
        self._indexes = indexes
        self._seen: set[tuple[str, str]] = set()
        self._stubs: list[Stub] = []
        self.unreadable: dict[str, str] = {}

    def learn_from(self, log: str) -> bool:
        """Read the releases that uv's log refuses. Return whether there were new ones."""
        refused = {(canonical_name(name), version) for name, version in re.findall(_REFUSED, log)}
        new = sorted(refused - self._seen)
        self._seen.update(new)
        for name, version in new:
            self._learn(name, version)
        return bool(new)

    def _learn(self, name: str, version: str) -> None:
        files = self._indexes.files(name, self._indexes.home_of(name))
        file = self._target.best(each for each in files if is_release(each, version))
        if file is None:
            return

        # A download that is cut or corrupt is the index's fault, and is raised here.
        with open_wheel(self._indexes.download(file).url) as wheel:
            stub = stub_of_wheel(name, version, wheel)
        try:
            self._stubs.append(stub._replace(requires=tuple(readable_requirements(stub.requires))))
        except InputError as problem:
            reason = f"the metadata of {name} {version} is unusable: {problem.message}"
            self.unreadable[f"{name}!={version}"] = reason

    def as_settings(self) -> list[str]:
        """Return the lines of a uv.toml."""
        return [line for stub in self._stubs for line in as_uv_settings(stub)]
