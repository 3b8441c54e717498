"""The steps of a build. Each mounts a folder of its own, so that a change of one leaves the others cached.

A step's folder lists what the step installs. In the context that envlock makes, files may lie beside that
list; whatever does not is downloaded by the step itself.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envlock.image.recipe import source_name
from envlock.image.wheel_groups import wheel_groups
from envlock.model.build_inputs import Stage
from envlock.model.direct import file_name_in, source_kind
from envlock.model.extensions import Extension
from envlock.model.lock import Lock
from envlock.model.packages import DIRECT, LockedPackage
from envlock.model.rendered import HEADER

TOOLS = "tools"
WHEELS_FILE = "wheels.txt"


class WheelStep(NamedTuple):
    """The wheels of one layer, or those that build one source."""

    name: str
    wheels: Mapping[str, LockedPackage]


def wheel_steps(lock: Lock) -> Iterator[WheelStep]:
    for group in wheel_groups(lock):
        yield WheelStep(group.name, group.packages)
    for source in lock.extensions.all:
        yield WheelStep(source_step(source), lock.extensions.tools_of(source))


def source_step(source: Extension) -> str:
    return source_name(source)


def apt_step(stage: Stage) -> str:
    return "apt" if stage.name == "final" else "builder-apt"


def has_python_from_apt(lock: Lock) -> bool:
    assert lock.python
    names = {each.partition("=")[0] for each in lock.build.apt_wanted}
    return bool(names & {"python3", f"python{lock.python.series}"})


def wheels_text(wheels: Mapping[str, LockedPackage]) -> str:
    lines = [
        f"{name} {wheel.file} {wheel.sha256} {wheel.url or wheel.index}" for name, wheel in wheels.items()
    ]
    return "\n".join([f"# {HEADER}", "# name, file, SHA-256, and its index or URL", *sorted(lines), ""])


def debs_text(stage: Stage) -> str:
    return "".join(f"{package.sha256} {package.name} {package.file}\n" for package in sorted(stage.apt))


def source_arguments(source: Extension, lock: Lock) -> list[str]:
    """Return what tells the build's script where a source is, as NAME=VALUE words."""
    locked = lock.packages.get(source.name)
    words = {"name": source.name}
    if not source.version:
        words["version"] = locked.version if locked else "0+unknown"
    if source.commit:
        words |= {"git": source.source, "commit": source.commit, "sha256": source.sha256}
    elif source_kind(source.source) == "url":
        words |= {"file": file_name_in(source.source), "origin": source.source, "sha256": source.sha256}
    elif source.file:
        words |= {"file": source.file, "origin": source.index_name or "pypi", "sha256": source.sha256}
    return [f"{key}={value}" for key, value in words.items() if value]


def indexes_of(lock: Lock) -> list[str]:
    """Return the names of the indexes that a build downloads from."""
    names = {wheel.index for step in wheel_steps(lock) for wheel in step.wheels.values()}
    return sorted(names - {DIRECT})


def requirements_text(lock: Lock) -> str:
    """Return the lock's packages as pip reads them. It names no index: mirrors are each site's own."""
    others = sorted({package.index for package in lock.packages.values()} - {"pypi", DIRECT, "find-links"})
    names = [
        f"PyTorch's index for {lock.suffix}" if name == "pytorch" else f"the index {name}" for name in others
    ]
    comments = [HEADER, f"For Python {lock.python} on {lock.platform}."]
    comments += [f"With pip, add --extra-index-url for {name}." for name in names]
    lines = [f"# {comment}" for comment in comments]
    lines += [f"--find-links {place}" for place in lock.find_links]
    lines += [_requirement(name, package) for name, package in sorted(lock.packages.items())]
    return "\n".join([*lines, ""])


def _requirement(name: str, package: LockedPackage) -> str:
    hashed = f" \\\n    --hash=sha256:{package.sha256}"
    if package.url is None:
        return f"{name}=={package.version}{hashed}"
    if source_kind(package.url) == "url":
        return f"{name} @ {package.url}{hashed}"
    if package.is_wheel:
        return package.url + hashed
    # pip takes no repository or folder in a file that has hashes.
    return f"# install apart: {name} @ {package.url}" + (
        f" (commit {package.commit})" if package.commit else ""
    )
