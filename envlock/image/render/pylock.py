"""pylock.toml (PEP 751): the lock's packages, with where this site finds them."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from envlock.lockfile.writer import toml_value
from envlock.model.direct import ARCHIVES, git_source
from envlock.model.hardware import MACHINES
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage
from envlock.model.rendered import HEADER


def pylock_text(lock: Lock, locations: Mapping[str, str]) -> str:
    """`locations` gives each package's URL, or its path from the file."""
    assert lock.python
    marker = f"sys_platform == 'linux' and platform_machine == '{MACHINES[lock.platform]}'"
    lines = [
        f"# {HEADER}",
        'lock-version = "1.0"',
        'created-by = "envlock"',
        f'requires-python = "=={lock.python.series}.*"',
        f"environments = {toml_value([marker])}",
        *["packages = []"] * (not lock.packages),
    ]
    for name, package in sorted(lock.packages.items()):
        lines += ["", "[[packages]]", f'name = "{name}"', *_origin(package, locations[name])]
    return "\n".join([*lines, ""])


def _origin(package: LockedPackage, location: str) -> list[str]:
    if package.commit:
        url, ref, folder = git_source(location)
        source = {
            "type": "git",
            "url": url,
            "requested-revision": ref,
            "commit-id": package.commit,
            "subdirectory": folder,
        }
        return [f"vcs = {toml_value({key: value for key, value in source.items() if value})}"]
    if package.url and not location.endswith((".whl", *ARCHIVES)) and "://" not in location:
        return [f"directory = {toml_value({'path': location})}"]

    file = {**_place(location), "hashes": {"sha256": package.sha256}} | (
        {"size": package.size} if package.size else {}
    )
    version = f'version = "{package.version}"'
    if package.url:
        return [version, f"archive = {toml_value(file)}"]
    file = {"name": package.file, **file}
    return [version, f"wheels = {toml_value([file])}" if package.is_wheel else f"sdist = {toml_value(file)}"]


def _place(location: str) -> dict[str, object]:
    """A URL loses its user, password and query, which may be a signature."""
    if "://" not in location:
        return {"path": location}
    url = urlsplit(location)
    return {"url": url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()}
