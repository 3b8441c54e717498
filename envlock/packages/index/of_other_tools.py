"""The extra indexes that pip or uv use on this machine, and that envlock's settings may lack.

A lock must not depend on who solved it, so envlock takes nothing from them. But a team's package that
lies there must not be replaced by PyPI's of the same name.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, gap
from envlock.model.packages import LockedPackage
from envlock.model.secrets import without_credentials
from envlock.model.wording import listed
from envlock.packages.cache import recall, remember
from envlock.packages.index.client import Indexes, IndexUnreachable
from envlock.packages.index.named import is_public, setting_for
from envlock.packages.index.pages import IndexFile
from envlock.packages.index.settings import PYPI, config_folders, pip_setting
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.metadata import read_toml
from envlock.requirements.tables import items, table, texts
from envlock.system.parallel import in_parallel
from envlock.system.settings import Settings


def check_other_indexes(packages: Mapping[str, LockedPackage], indexes: Indexes) -> list[Finding]:
    """Raise `Refusal` if such an index has its own package under a name from PyPI. Return any doubts."""
    from_pypi = [name for name, package in packages.items() if package.index == PYPI]
    if indexes.wheelhouse is not None or not from_pypi:
        return []

    doubts = []
    for index in dict.fromkeys(_other_indexes(indexes.settings)):
        if index.is_for_torch or setting_for(index, indexes) or is_public(index):
            continue
        url = without_credentials(index.url)
        fix = f"set ENVLOCK_EXTRA_INDEXES={index.setting_name}={url}, or take it out of {index.origin}"
        try:
            shadowed = _shadowed(from_pypi, index, indexes)
        except IndexUnreachable:
            message = (
                f"the index {url} in {index.origin} cannot be read, and may have packages that came from PyPI"
            )
            doubts.append(gap("index-not-set", "python", message, fix))
            continue
        if shadowed:
            message = (
                f"{listed(shadowed)} would come from PyPI, but the index {url} in {index.origin} has its own"
            )
            raise Refusal(error("index-not-set", "python", message, fix))
    return doubts


def _shadowed(names: Collection[str], index: NamedIndex, indexes: Indexes) -> list[str]:
    """Return the names under which the index has another package than PyPI."""
    other = Indexes(indexes.settings._replace(extra_indexes=(f"other={index.url}",)))

    def has_its_own(name: str) -> bool:
        files = other.files(name, "other")
        if not files:
            return False

        # PyPI's files never change, so a listing that once held one of them is not compared again.
        listing = f"copy of {sorted((file.name, file.sha256 or '') for file in files)}"
        if recall(bool, listing):
            return False
        public = indexes.files(name, PYPI)
        if _keeps_a_public_file(files, public):
            remember(bool, listing, True)
            return False
        return not _only_builds_sdists(files, public)

    return [name for name, found in in_parallel(has_its_own, sorted(names)).items() if found]


def _keeps_a_public_file(files: list[IndexFile], public: list[IndexFile]) -> bool:
    """Return whether an index has one of PyPI's files: by its name, and by its hash where both give one."""
    hashes = {file.name: file.sha256 for file in public}
    for file in files:
        if file.name not in hashes:
            continue
        if not (file.sha256 and hashes[file.name]) or file.sha256 == hashes[file.name]:
            return True
    return False


def _only_builds_sdists(files: list[IndexFile], public: list[IndexFile]) -> bool:
    """Return whether an index has only releases of which PyPI has no wheel."""
    without_wheels = {file.version for file in public} - {file.version for file in public if file.is_wheel}
    return all(file.version in without_wheels for file in files)


def _other_indexes(settings: Settings) -> Iterator[NamedIndex]:
    for variable in ("PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        for entry in os.environ.get(variable, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.*)", entry)
            yield NamedIndex(named[2], variable, named[1]) if named else NamedIndex(entry, variable)

    # A site that gives envlock an index of its own has set pip's and uv's files aside.
    if settings.index_url:
        return

    if "PIP_EXTRA_INDEX_URL" not in os.environ:
        yield from (NamedIndex(url, "pip.conf") for url in (pip_setting("extra-index-url") or "").split())
    for file in _uv_files():
        of_uv = read_toml(file)
        for each in (of_uv, table(of_uv, "pip")):
            yield from (NamedIndex(url, str(file)) for url in texts(each.get("extra-index-url")))
        for declared in map(table, items(of_uv.get("index"))):
            # The default index is taken for PyPI, and an explicit one serves only the projects that name it.
            if not (declared.get("default") or declared.get("explicit") or declared.get("format") == "flat"):
                yield NamedIndex(str(declared.get("url", "")), str(file), str(declared.get("name", "")))


def _uv_files() -> list[Path]:
    if own := os.environ.get("UV_CONFIG_FILE"):
        return [Path(own)]
    files = [folder / "uv/uv.toml" for folder in (Path("/etc"), *config_folders())]
    return [file for file in files if os.access(file, os.R_OK)]
