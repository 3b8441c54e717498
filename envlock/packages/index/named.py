"""Check that this machine's settings have the indexes that the team's files name."""

from collections.abc import Iterator, Sequence
from functools import cache

from envlock.model.errors import Refusal
from envlock.model.findings import Finding, error, note
from envlock.model.packages import LINKS
from envlock.model.secrets import without_credentials
from envlock.model.wording import listed
from envlock.packages.index.client import Indexes
from envlock.packages.index.settings import PYPI, public_index
from envlock.packages.prebuilt import Listed
from envlock.requirements.indexes import NamedIndex


def check_named_indexes(named: Sequence[NamedIndex], indexes: Indexes) -> list[Finding]:
    """Raise `Refusal` if a package could come from elsewhere than its files say. Return any notes."""
    if indexes.wheelhouse is not None:
        return []

    # Each index is judged once, with all the packages that it serves.
    packages: dict[NamedIndex, tuple[str, ...]] = {}
    for index in named:
        bare = index._replace(packages=())
        packages[bare] = (*packages.get(bare, ()), *index.packages)

    findings = [
        finding
        for index, names in packages.items()
        for finding in _judge(index._replace(packages=names), indexes)
    ]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise Refusal(*errors)
    return findings


def only_from_their_pages(listings: Listed, named: Sequence[NamedIndex]) -> Listed:
    """Keep PyPI's releases away from the packages that are tied to a find-links page."""
    confined = dict(listings)
    for index in named:
        for name in listings.keys() & index.packages:
            if index.is_page and (on_a_page := [file for file in listings[name] if file.home == LINKS]):
                confined[name] = on_a_page
    return confined


def is_public(index: NamedIndex) -> bool:
    """Return whether an index is PyPI, under its present or its former address, or a public mirror of it."""
    if index.is_public_mirror:
        return True
    if not index.host:
        return False
    return index.host.replace(".python.", ".") == _public_host()


@cache
def _public_host() -> str:
    return NamedIndex(public_index(), "").host


def _judge(index: NamedIndex, indexes: Indexes) -> Iterator[Finding]:
    if index.is_page and not index.is_for_torch:
        yield from _unserved(index, LINKS, indexes)
    elif setting := setting_for(index, indexes):
        yield from _unserved(index, setting, indexes)
    elif not index.url:
        yield _without_url(index)
    elif index.is_for_torch:
        message = f"{index.origin} names the index {_shown(index)}, but the pools decide torch's build"
        yield note("requirement-ignored", "python", message, "set torch.suffix to choose one")
    elif index.packages and index.is_teams_own:
        yield _not_set(index)
    elif _is_same(index.url, indexes.url_of(PYPI)):
        return
    elif is_public(index):
        message = f"{index.origin} names the index {_shown(index)}; this machine's PyPI was used in its place"
        yield note("requirement-ignored", "python", message, "set ENVLOCK_INDEX_URL to choose another")
    else:
        yield _not_set(index)


def setting_for(index: NamedIndex, indexes: Indexes) -> str | None:
    """Return the extra index that has its URL or else its name, since a site may have a mirror of it."""
    for name, url in indexes.extras.items():
        if _is_same(url, index.url):
            return name
    if (index.name or index.url) and index.setting_name in indexes.extras:
        return index.setting_name
    return None


def _unserved(index: NamedIndex, setting: str, indexes: Indexes) -> Iterator[Finding]:
    """Yield an error for each of the index's packages that the resolver would take from another."""
    for name in index.packages:
        start = f"{index.origin} takes {name} from the index {index.name or _shown(index)}"
        # Of a page, only the wheels are used.
        if not any(file.is_wheel or setting != LINKS for file in indexes.files(name, setting)):
            fix = "check the package's name, and the URL of that index"
            yield error("package-not-found", "python", f"{start}, which does not have it", fix)
        elif setting != LINKS and (first := indexes.home_of(name)) != setting:
            message = f"{start}, but the index {first} comes first in the settings and also has it"
            yield error("index-not-set", "python", message, f"put {setting} first in ENVLOCK_EXTRA_INDEXES")


def _not_set(index: NamedIndex) -> Finding:
    what = listed(index.packages) or "packages"
    message = f"{index.origin} takes {what} from the index {_shown(index)}, which is not in the settings"
    fix = f"set ENVLOCK_EXTRA_INDEXES={index.setting_name}={_shown(index)}, or remove that index there"
    return error("index-not-set", "python", message, fix)


def _without_url(index: NamedIndex) -> Finding:
    if index.name:
        message = f"{index.origin} lists the index {index.name}, which is not in the settings"
        fix = f"set ENVLOCK_EXTRA_INDEXES={index.name}=URL, or remove it there to take all from PyPI"
        return error("index-not-set", "python", message, fix)
    message = f"{index.origin} allows no index, and the packages would come from one"
    return error("index-not-set", "python", message, "solve with --wheelhouse DIR, or remove no-index")


def _is_same(url: str, other: str) -> bool:
    return without_credentials(url).rstrip("/").lower() == without_credentials(other).rstrip("/").lower()


def _shown(index: NamedIndex) -> str:
    return without_credentials(index.url)
