"""pylock.toml (PEP 751): the lock's packages, with where this site finds them."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from envlock.image.render.layers import HEADER
from envlock.lockfile.writer import toml_value
from envlock.model.hardware import MACHINES
from envlock.model.lock import Lock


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
        wheel = {"name": package.file, **_place(locations[name]), "hashes": {"sha256": package.sha256}}
        wheel |= {"size": package.size} if package.size else {}
        lines += ["", "[[packages]]", f'name = "{name}"', f'version = "{package.version}"']
        lines += [f"wheels = {toml_value([wheel])}"]
    return "\n".join([*lines, ""])


def _place(location: str) -> dict[str, object]:
    """A URL loses its user, password and query, which may be a signature."""
    if "://" not in location:
        return {"path": location}
    url = urlsplit(location)
    return {"url": url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()}
