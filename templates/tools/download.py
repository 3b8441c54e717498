"""Getting locked files inside a build. Standard library only; Python 3.7 and later.

A file is taken from the step's folder, else from the engine's cache, else from its index or URL. Whichever it
is, it must have the locked hash.
"""

import base64
import hashlib
import html
import os
import re
import ssl
import sys
import tempfile
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import Request, urlopen

STEP = Path("/run/step")
CACHE = Path("/var/cache/envlock")
LOCAL_WHEELS = Path("/var/local/wheels")
SECRETS = Path("/run/secrets")


def use_secrets():
    """The secret `network` holds NAME=VALUE lines, and `ca` holds certificates."""
    network, certificates = SECRETS / "network", SECRETS / "ca"
    lines = network.read_text(errors="replace").splitlines() if network.is_file() else []
    os.environ.update(line.split("=", 1) for line in lines if "=" in line)
    if certificates.is_file() and certificates.stat().st_size:
        os.environ.update(SSL_CERT_FILE=str(certificates), GIT_SSL_CAINFO=str(certificates))


def sha256_of(path):
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        for chunk in iter(lambda: stream.read(2**20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def check_hash(name, found, locked):
    if found != locked:
        sys.exit(f"Hash mismatch for `{name}`: it has {found}, and the lock has {locked}")


def obtain(name, file, sha256, origin):
    """Return the path of a locked file. `origin` is its URL, or the name of its index."""
    for given in (STEP / file, LOCAL_WHEELS / file):
        if given.is_file():
            check_hash(file, sha256_of(given), sha256)
            return given
    cached = CACHE / sha256 / file
    if cached.is_file() and sha256_of(cached) == sha256:
        return cached

    url = (
        origin if "://" in origin else next((url for url, each in links(name, origin) if each == file), None)
    )
    if url is None:
        sys.exit(f"Failed to download {file}: the index {origin} does not list it")
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=str(CACHE)) as scratch:
        part = Path(scratch, file)
        check_hash(file, save(url, part), sha256)
        part.replace(cached)
    print(f"downloaded {file}", flush=True)
    return cached


def links(name, index):
    """Yield the URL and the name of each file on a package's page."""
    places = os.environ.get("INDEX_" + re.sub(r"\W", "_", index).upper(), "").split()
    if not places:
        sys.exit(f"Failed to download {name}: the secret `network` gives no URL for the index {index}")
    for place in places:
        page = place if index == "find-links" else f"{place.rstrip('/')}/{name}/"
        with tempfile.NamedTemporaryFile() as copy:
            save(page, Path(copy.name), accept="text/html")
            text = copy.read().decode(errors="replace")
        for link in re.findall(r"""href=["']?([^"'\s>#]+)""", text):
            url = urljoin(page, html.unescape(link))
            yield url, unquote(urlsplit(url).path.rpartition("/")[2])


def save(url, target, accept="*/*"):
    """Download to `target`, trying again after a passing fault, and return the hash."""
    retries = int(os.environ.get("HTTP_RETRIES", 3))
    for attempt in range(retries + 1):
        try:
            digest = hashlib.sha256()
            with _open(url, accept) as reply, target.open("wb") as stream:
                for chunk in iter(lambda: reply.read(2**18), b""):
                    digest.update(chunk)
                    stream.write(chunk)
                if reply.length:
                    raise HTTPException("the reply was cut short")
            return digest.hexdigest()
        except (OSError, HTTPException) as problem:
            lasting = isinstance(problem, HTTPError) and problem.code < 500 and problem.code != 429
            if lasting or attempt == retries:
                sys.exit(f"Failed to download {_bare(url).partition('?')[0]}: {problem}")
            time.sleep(2**attempt / 2)
    raise AssertionError


def _open(url, accept):
    request = Request(_bare(url), headers={"Accept": accept, "User-Agent": "envlock"})
    login = _login_for(url)
    if login:
        # It is not sent on to another server, such as the storage that an index redirects to.
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    context = ssl.create_default_context()
    paths = ssl.get_default_verify_paths()
    if not (login or paths.cafile or (paths.capath and any(Path(paths.capath).iterdir()))):
        # The base has no certificates at all. Nothing secret is sent, and the hash vouches for the file.
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return urlopen(request, timeout=float(os.environ.get("HTTP_TIMEOUT", 30)), context=context)


def _login_for(url):
    """Return the user and password that any index of the same server was given with."""
    indexes = [
        each for name, value in os.environ.items() if name.startswith("INDEX_") for each in value.split()
    ]
    for place in map(urlsplit, [url, *indexes]):
        if place.username and urlsplit(_bare(place.geturl()))[:2] == urlsplit(_bare(url))[:2]:
            return f"{unquote(place.username)}:{unquote(place.password or '')}"
    return None


def _bare(url):
    return re.sub(r"(?<=://)[^/]*@", "", url)
