"""The indexes that a lock names, as this machine reaches them."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.model.packages import LINKS, LockedPackage, canonical_name
from envlock.model.secrets import redact
from envlock.packages.cache import hash_of
from envlock.packages.index.pages import ACCEPT, IndexFile, parse_page
from envlock.packages.index.settings import PYPI, PYTORCH, extra_indexes, pypi_url, pytorch_url
from envlock.system.cache import CacheFolder
from envlock.system.replies import HttpError
from envlock.system.settings import Settings

if TYPE_CHECKING:
    from envlock.system.http import Http

_SETTING = {
    LINKS: "python.find_links",
    PYPI: "ENVLOCK_INDEX_URL (or --index-url)",
    PYTORCH: "ENVLOCK_TORCH_INDEX (or --torch-index)",
}


class IndexUnreachable(SurroundingsError):
    def __init__(self, index: str, cause: str, status: int | None = None) -> None:
        title = {PYPI: "the package index", PYTORCH: "PyTorch's index"}.get(index, f"the index {index!r}")
        setting = _SETTING.get(index, "ENVLOCK_EXTRA_INDEXES")
        fix = f"check the network, or set {setting} to a mirror"
        if status in (401, 403):
            fix = f"give credentials in ~/.netrc, or in the URL in {setting}"
        super().__init__(f"{title} cannot be read: {redact(cause)}", fix)
        self.index = index
        self.status = status


class Indexes:
    """`pypi`, `pytorch` (the index of one suffix) and the team's own. A wheelhouse stands in for them all."""

    def __init__(self, settings: Settings, suffix: str | None = None, find_links: Iterable[str] = ()) -> None:
        self.find_links = tuple(find_links)
        self.settings = settings
        self.suffix = suffix
        self.extras = extra_indexes(settings)
        self._urls: dict[tuple[str, str | None], str] = {}
        self._pages: dict[str, list[IndexFile]] = {}
        self._hashes: dict[str, str] = {}
        self._sessions: list[Http] = []

    def for_suffix(self, suffix: str | None) -> "Indexes":
        """Return the same indexes, sharing all that was read, with `pytorch` meaning another suffix."""
        other = Indexes.__new__(Indexes)
        vars(other).update(vars(self), suffix=suffix, wheelhouse=self.wheelhouse)
        return other

    @property
    def http(self) -> "Http":
        if not self._sessions:
            from envlock.system.http import Http

            self._sessions.append(Http(self.settings))
        return self._sessions[0]

    @cached_property
    def wheelhouse(self) -> Mapping[str, list[IndexFile]] | None:
        """Its wheels and sdists by package, if one is set."""
        if not self.settings.wheelhouse:
            return None
        folder = Path(self.settings.wheelhouse).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(
                "no such folder", "name a folder of wheels", file=self.settings.wheelhouse, key="wheelhouse"
            )
        return _by_package(_files_in(folder))

    def url_of(self, index: str) -> str:
        """Return an index's URL, without a last slash. It may hold credentials: `redact` it to show it."""
        if index in self.extras:
            return self.extras[index]
        if index != PYPI and not (index == PYTORCH and self.suffix):
            raise InputError(
                f"the lock names the index {index!r}, which this machine's settings lack",
                f"set ENVLOCK_EXTRA_INDEXES to {index}=URL",
            )

        suffix = self.suffix if index == PYTORCH else None
        if (index, suffix) not in self._urls:
            self._urls[index, suffix] = (
                pytorch_url(self.settings, suffix) if suffix else pypi_url(self.settings)
            )
        return self._urls[index, suffix]

    def files(self, name: str, index: str = PYPI) -> list[IndexFile]:
        """Return a package's files; none if the index does not have it."""
        if self.wheelhouse is not None:
            return self.wheelhouse.get(canonical_name(name), [])
        if index == LINKS:
            return [file for place in self.find_links for file in self.linked(place).get(name, ())]
        root = self.url_of(index)
        url = f"{root}/{canonical_name(name)}/"
        if url not in self._pages:
            files = self._read_page(url, index)
            if not files and index != PYTORCH and not root.endswith("simple"):
                # devpi serves /USER/INDEX/NAME/ only to the installers that it knows, and this page to all.
                with suppress(IndexUnreachable):
                    files = self._read_page(f"{root}/+simple/{canonical_name(name)}/", index)
            self._pages[url] = [self.authorised(file, index) for file in files]
        return self._pages[url]

    def home_of(self, name: str) -> str:
        """Return the first index that has a package, as the resolver searches them."""
        return next((index for index in self.extras if self.files(name, index)), PYPI)

    def authorised(self, file: IndexFile, index: str) -> IndexFile:
        """Return the file with the index's credentials in its URL, if it is on the index's own server."""
        if file.url.startswith("file:"):
            return file._replace(url=unquote(urlsplit(file.url).path))
        home = self.url_of(index)
        if "@" not in home:
            return file
        own = urlsplit(home)
        theirs = urlsplit(file.url)
        if (own.scheme, own.netloc.rpartition("@")[2]) != (theirs.scheme, theirs.netloc.rpartition("@")[2]):
            return file
        return file._replace(url=theirs._replace(netloc=own.netloc).geturl())

    def locate(self, name: str, package: LockedPackage) -> str:
        """Return the URL or path of a locked file. An index that lists it with another hash is refused."""
        found = [file for file in self.files(name, package.index) if file.name == package.file]
        place = "the wheelhouse" if self.wheelhouse is not None else f"the index {package.index!r}"
        if not found:
            fix = f"add the file there, or run `envlock solve --upgrade {name}`"
            raise Refusal(error("locked-file-missing", "python", f"{place} has no {package.file}", fix))
        for file in found:
            if file.sha256 in (None, package.sha256):
                return file.url
        raise changed_hash(name, package, found[0].sha256 or "")

    def fetch(self, name: str, package: LockedPackage) -> Path:
        """Return a locked file on disk, its hash checked: in the wheelhouse, or downloaded into the cache."""
        if cached := _in_cache(package.file, package.sha256):
            return cached
        location = self.locate(name, package)
        if "://" in location:
            return Path(self.download(IndexFile(package.file, location, package.sha256)).url)
        if (found := self.with_hash(IndexFile(package.file, location)).sha256) != package.sha256:
            raise changed_hash(name, package, found or "")
        return Path(location)

    def with_hash(self, file: IndexFile) -> IndexFile:
        """Return the file with the index's word for its hash, else with the hash of its bytes."""
        if file.sha256:
            return file
        if "://" in file.url:
            return self.download(file)
        try:
            return file._replace(sha256=hash_of(Path(file.url)))
        except OSError as problem:
            raise InputError(f"cannot be read: {problem.strerror}", file=file.url) from None

    def download(self, file: IndexFile) -> IndexFile:
        """Return the file as it is on this disk, with its hash. Nothing is fetched twice."""
        if "://" not in file.url:
            return self.with_hash(file)
        known = file.sha256 or self._hashes.get(file.url)
        if known and (cached := _in_cache(file.name, known)):
            return file._replace(url=str(cached), sha256=known)

        scratch = CacheFolder.WHEELS.path / f"{os.urandom(8).hex()}.part"
        sha256 = self._hashes[file.url] = self.http.download(file.url, scratch, file.sha256)
        target = _cache_path(file.name, sha256)
        target.parent.mkdir(exist_ok=True)
        return file._replace(url=str(scratch.replace(target)), sha256=sha256)

    def linked(self, place: str) -> dict[str, list[IndexFile]]:
        """Return the files of a find-links page or folder, by package."""
        if "://" not in place:
            return _by_package(_files_in(Path(place)))
        if place not in self._pages:
            self._pages[place] = self._read_page(place, LINKS)
            if not self._pages[place]:
                raise IndexUnreachable(LINKS, f"{place}: there is no such page")
        return _by_package(self._pages[place])

    def _read_page(self, url: str, index: str) -> list[IndexFile]:
        try:
            if url.startswith("file:"):
                page = Path(unquote(urlsplit(url).path), "index.html")
                return parse_page(url, "text/html", page.read_bytes()) if page.is_file() else []
            return self._ask(url, index)
        except (ValueError, OSError):
            raise IndexUnreachable(index, f"{url}: the reply is not an index's page") from None

    def _ask(self, url: str, index: str) -> list[IndexFile]:
        try:
            reply = self.http.request(url, {"Accept": ACCEPT})
            # PyTorch's index is a bucket, which answers 403 for a page that it does not have.
            unlisted = reply.status == 403 and index == PYTORCH and not url.endswith("/torch/")
            if reply.status in (404, 410) or unlisted:
                return []
            return parse_page(reply.url, reply.headers.get("Content-Type", ""), reply.checked().body)
        except HttpError as problem:
            raise IndexUnreachable(index, problem.message, problem.status) from None


def _files_in(folder: Path) -> Iterator[IndexFile]:
    for path in sorted(folder.rglob("*-*")):
        file = IndexFile(unquote(path.name), str(path))
        if file.version and path.is_file():
            yield file._replace(size=path.stat().st_size)


def _by_package(files: Iterable[IndexFile]) -> dict[str, list[IndexFile]]:
    pages: dict[str, list[IndexFile]] = {}
    for file in files:
        pages.setdefault(canonical_name(file.name.lower().partition(f"-{file.version}")[0]), []).append(file)
    return pages


def _cache_path(name: str, sha256: str) -> Path:
    return CacheFolder.WHEELS.path / sha256 / Path(name).name


def _in_cache(name: str, sha256: str) -> Path | None:
    path = _cache_path(name, sha256)
    return path if path.is_file() and hash_of(path) == sha256 else None


def changed_hash(name: str, package: LockedPackage, found: str) -> Refusal:
    message = f"{package.file} now has the hash {found}, and the lock has {package.sha256}"
    fix = f"check who changed it; if the new file is right, run `envlock solve --upgrade {name}`"
    return Refusal(error("hash-mismatch", "python", message, fix))
