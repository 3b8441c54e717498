"""A lab of made-up packages, for the search alone. It resolves by backtracking, and runs a function."""

from datetime import date, timedelta

from packaging.requirements import Requirement

from envlock.explain.breakage import breakage_in
from envlock.model.packages import admits
from envlock.repair.lab import NoSet, Outcome, PackageSet, Release

TODAY = date(2026, 12, 31)
SITE = "/opt/venv/lib/python3.11/site-packages"


def series(major, minors, patches=3):
    return [f"{major}.{minor}.{patch}" for minor in range(minors) for patch in range(patches)]


def failure(error, *frames):
    """Return a traceback. A frame is `train.py:3`, or `lib/core.py:7` for a file of a package."""
    lines = ["Traceback (most recent call last):"]
    for frame in frames or ["train.py:1"]:
        file, _, line = frame.partition(":")
        path = f"{SITE}/{file}" if "/" in file else file
        lines.append(f'  File "{path}", line {line}, in <module>')
    return "\n".join([*lines, error])


def at_least(versions, name, version):
    return name in versions and admits(f">={version}", versions[name])


class MadeUpLab:
    """`releases` are spread over five years. `command` gets the versions, and returns None or what it prints.

    `requires(name, version)` gives a release's requirements, and `files` likewise its modules and names.
    """

    code_day = None

    def __init__(self, releases, command, *, wanted=None, requires=None, files=None, dated=True, known=None):
        self._releases = releases
        self._command = command
        self._wanted = list(wanted or releases)
        self._requires = requires or (lambda name, version: [])
        self._files = files or (lambda name, version: [name])
        self._dated = dated
        self._known = known or {}
        self.pins = [text for text in self._wanted if Requirement(text).specifier]
        self.uses = {}
        self.ran = []
        self.built = []
        self.locked = {}
        self.locked = self.resolve([]).versions

    def resolve(self, limits, *, prefer=None, unpinned=False):
        wanted = [Requirement(text).name if unpinned else text for text in self._wanted]
        wanted += [limit.requirement for limit in limits if limit.key == "python.packages"]
        constraints = [
            Requirement(limit.requirement) for limit in limits if limit.key == "python.constraints"
        ]
        needs = list(map(Requirement, wanted))
        versions = self._choose({}, needs, constraints + needs, {**self.locked, **(prefer or {})})
        if versions is None:
            return NoSet("the requirements conflict")
        return PackageSet(versions, tuple(limit.package for limit in limits if limit.key == "image.apt"))

    def _choose(self, chosen, needs, rules, prefer):
        if any(rule.name in chosen and chosen[rule.name] not in rule.specifier for rule in rules):
            return None
        name = next((need.name for need in needs if need.name not in chosen), None)
        if name is None:
            return chosen
        newest_first = self._releases[name][::-1]
        for version in sorted(newest_first, key=lambda each: each != prefer.get(name)):
            more = list(map(Requirement, self._requires(name, version)))
            if found := self._choose({**chosen, name: version}, needs + more, rules + more, prefer):
                return found
        return None

    def run(self, packages, *, exactly=False):
        self.ran.append(packages.versions)
        if exactly:
            self.built = list(packages.apt)
        printed = self._command({**packages.versions, **dict.fromkeys(self.built, "1")})
        modules = {
            module: name
            for name, version in packages.versions.items()
            for module in self._files(name, version)
            if module.isidentifier()
        }
        is_exact = list(packages.apt) == self.built
        return Outcome(int(printed is not None), breakage_in(printed or ""), "", modules, is_exact=is_exact)

    def releases(self, name):
        versions = self._releases[name]
        if not self._dated:
            return list(map(Release, versions))
        apart = timedelta(days=5 * 365) / len(versions)
        days = [TODAY - apart * (len(versions) - 1 - number) for number in range(len(versions))]
        return [Release(version, day.isoformat()) for version, day in zip(versions, days, strict=True)]

    def provides(self, name, version, module, attribute):
        return ":".join(filter(None, (module, attribute))) in self._files(name, version)

    def modules_used(self, name, version, module, line):
        return self.uses.get(f"{module}:{line}", [])

    def known_addition(self, breakage):
        return self._known.get(breakage.name or breakage.module)
