"""Get locked files inside a build. Standard library only; Python 3.7 and later.

A file is taken from the step's folder, else from the engine's cache, else from its index or URL. Whichever it
is, it must have the locked hash.
"""

from __future__ import annotations

import base64
import hashlib
import html
import os
import re
import ssl
import sys
import tempfile
import time
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from folders import Folders

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10


class DownloadFailed(SystemExit):
    """Ends the script with a message, unless it is caught. `status` is the server's, if it answered."""

    def __init__(self, url: str, problem: Exception) -> None:
        super().__init__(f"Failed to download {_without_login(url).partition('?')[0]}: {problem}")
        self.status = problem.code if isinstance(problem, HTTPError) else None


def read_secrets(folders: Folders) -> dict[str, str]:
    """Return the variables that the secrets give: `network` has NAME=VALUE lines, and `ca` certificates."""
    variables = {}

    network = folders.secrets / "network"
    if network.is_file():
        for line in network.read_text(encoding="utf-8", errors="replace").splitlines():
            name, equals, value = line.partition("=")
            if equals:
                variables[name] = value

    certificates = folders.secrets / "ca"
    if certificates.is_file() and certificates.stat().st_size:
        variables["SSL_CERT_FILE"] = str(certificates)
        variables["GIT_SSL_CAINFO"] = str(certificates)
    return variables


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for chunk in iter(lambda: stream.read(2**20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def check_hash(name: str, found: str, locked: str) -> None:
    if found != locked:
        sys.exit(f"Hash mismatch for `{name}`: it has {found}, and the lock has {locked}")


def obtain(folders: Folders, name: str, file: str, sha256: str, origin: str) -> Path:
    """Return the path of a locked file. `origin` is its URL, or the name of its index."""
    for given in (folders.step / file, folders.local_wheels / file):
        if given.is_file():
            check_hash(file, sha256_of(given), sha256)
            return given

    cached = folders.cache / sha256 / file
    if cached.is_file() and sha256_of(cached) == sha256:
        return cached

    url = _locate(name, file, origin)
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folders.cache) as scratch:
        part = Path(scratch, file)
        check_hash(file, save(url, part), sha256)
        part.replace(cached)
    print(f"downloaded {file}", flush=True)
    return cached


def _locate(name: str, file: str, origin: str) -> str:
    if "://" in origin:
        return origin
    for url, listed in links(name, origin):
        if listed == file:
            return url
    sys.exit(f"Failed to download {file}: the index {origin} does not list it")


def links(name: str, index: str) -> Iterator[tuple[str, str]]:
    """Yield the URL and the name of each file on a package's page."""
    places = os.environ.get("INDEX_" + re.sub(r"\W", "_", index).upper(), "").split()
    if not places:
        sys.exit(f"Failed to download {name}: the secret `network` gives no URL for the index {index}")

    for place in places:
        if index == "find-links":
            page, text = _read_page(place)
        else:
            page, text = _read_package_page(place.rstrip("/"), name)
        for link in re.findall(r"""href=["']?([^"'\s>#]+)""", text):
            url = urljoin(page, html.unescape(link))
            yield url, unquote(urlsplit(url).path.rpartition("/")[2])


def _read_package_page(index: str, name: str) -> tuple[str, str]:
    try:
        return _read_page(f"{index}/{name}/")
    except DownloadFailed as failure:
        if failure.status != 404 or index.endswith("simple"):
            raise
    # devpi serves /USER/INDEX/NAME/ only to the installers that it knows, and this page to all.
    return _read_page(f"{index}/+simple/{name}/")


def _read_page(url: str) -> tuple[str, str]:
    """Return a page's URL after any redirects, which its links are relative to, and its text."""
    with tempfile.NamedTemporaryFile() as copy:
        final_url, _ = _download(url, Path(copy.name), "text/html")
        return final_url, copy.read().decode(errors="replace")


def save(url: str, target: Path) -> str:
    """Download a file to `target`, and return its hash."""
    return _download(url, target, "*/*")[1]


def _download(url: str, target: Path, accept: str) -> tuple[str, str]:
    """Download to `target`, trying again after a passing fault. Return the final URL and the hash."""
    retries = int(os.environ.get("HTTP_RETRIES", 3))
    attempt = 0
    while True:
        try:
            with _follow(url, accept) as reply:
                return reply.url, _write(reply, target)
        except (OSError, HTTPException) as problem:
            lasting = isinstance(problem, HTTPError) and problem.code < 500 and problem.code != 429
            if lasting or attempt >= retries:
                raise DownloadFailed(url, problem) from None
        time.sleep(2**attempt / 2)
        attempt += 1


def _write(reply: HTTPResponse, target: Path) -> str:
    digest = hashlib.sha256()
    with target.open("wb") as stream:
        for chunk in iter(lambda: reply.read(2**18), b""):
            digest.update(chunk)
            stream.write(chunk)
    if reply.length:
        raise HTTPException("the reply was cut short")
    return digest.hexdigest()


def _follow(url: str, accept: str) -> HTTPResponse:
    """Open a URL and follow its redirects. Each server is sent its own login, and no other's."""
    for _ in range(_MOST_REDIRECTS):
        try:
            return _open(url, accept)
        except HTTPError as reply:
            if reply.code not in _REDIRECTS:
                raise
            url = urljoin(url, reply.headers.get("Location", ""))
            if not url.startswith(("http://", "https://")):
                raise
    raise HTTPException("there are too many redirects")


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """Leave the redirect to the caller, who gets it as an HTTPError."""


def _open(url: str, accept: str) -> HTTPResponse:
    request = Request(_without_login(url), headers={"Accept": accept, "User-Agent": "envlock"})
    login = _login_for(url)
    if login:
        request.add_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")

    context = ssl.create_default_context()
    if not login and not _has_certificates():
        # Nothing secret is sent, and the hash vouches for the file.
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE

    opener = build_opener(_NoRedirects, HTTPSHandler(context=context))
    reply: HTTPResponse = opener.open(request, timeout=float(os.environ.get("HTTP_TIMEOUT", 30)))
    return reply


def _has_certificates() -> bool:
    paths = ssl.get_default_verify_paths()
    return bool(paths.cafile or (paths.capath and any(Path(paths.capath).iterdir())))


def _login_for(url: str) -> str | None:
    """Return the user and password of the URL, or else of any index on the same server."""
    places = [url]
    for name, value in os.environ.items():
        if name.startswith("INDEX_"):
            places += value.split()

    server = urlsplit(_without_login(url))
    for place in map(urlsplit, places):
        same_host = place.netloc.rpartition("@")[2] == server.netloc
        # A login may move up to https, and never down from it.
        if place.username and same_host and server.scheme in (place.scheme, "https"):
            return f"{unquote(place.username)}:{unquote(place.password or '')}"
    return None


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)
