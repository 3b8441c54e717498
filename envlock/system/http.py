"""HTTP with deadlines and retries. Credentials follow no redirect to another host and reach no message."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth
from urllib3.exceptions import HTTPError

from envlock import __version__
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Layer, error
from envlock.system.downloads import cache_path, local_path, verify_file
from envlock.system.files import replacing
from envlock.system.redact import shown
from envlock.system.replies import Body, FileBody, HttpError, Reply, status_error
from envlock.system.settings import Settings
from envlock.system.tls import TrustingAdapter

T = TypeVar("T")
_PASSING = {408, 429, 500, 502, 503, 504}
_LONGEST_WAIT = 10.0
_MOST_REDIRECTS = 10
_LONGEST_STORING = 600.0  # a server may answer an upload only once it has stored all of it
_SLOWEST_RATE = 10_000  # bytes a second; a reply that drips more slowly has stalled
_log = logging.getLogger(__name__)


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Tell requests that there is no redirect.

        `Http` follows redirects itself: requests would read their bodies with no deadline.
        """


class Http:
    """A session. It takes proxies and .netrc from the environment, and a user and password from the URL."""

    def __init__(self, settings: Settings, *, keeps_cookies: bool = True) -> None:
        self._settings = settings
        self._session = _Session()
        self._session.mount("https://", TrustingAdapter(settings.certificates))
        self._session.headers["User-Agent"] = f"envlock/{__version__}"
        if not keeps_cookies:
            self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))

    def request(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        data: Body | None = None,
        limit: int = 64 * 2**20,
    ) -> Reply:
        """Return the whole reply, of at most `limit` bytes. A 4xx is returned; see `Reply.checked`.

        If a Range header is answered with the whole file (200), the body is left unread and comes back empty.
        A `FileBody` is sent only once, since the server may have kept a part of it.
        """

        def read(response: requests.Response) -> Reply:
            unread = response.status_code == 200 and "Range" in (headers or {})
            body = b"" if unread else b"".join(self._chunks(response, limit))
            return Reply(url=response.url, status=response.status_code, headers=response.headers, body=body)

        return self._send(method, url, headers or {}, data, read)

    def download(
        self,
        url: str,
        target: Path,
        sha256: str | None,
        headers: Mapping[str, str] | None = None,
        *,
        layer: Layer = "python",
        limit: int = 64 * 2**30,
    ) -> str:
        """Save a file and return its hash. It appears only when whole, and only with the expected hash."""

        def save(response: requests.Response) -> str:
            if response.status_code != 200:
                raise status_error(url, response.status_code)
            digest = hashlib.sha256()
            with scratch.open("wb") as stream:
                for chunk in self._chunks(response, limit):
                    digest.update(chunk)
                    stream.write(chunk)
            return digest.hexdigest()

        with replacing(target) as scratch:
            found = self._send("GET", url, {"Accept-Encoding": "identity", **(headers or {})}, None, save)
            if sha256 not in (None, found):
                message = f"{shown(url)} has the hash {found}, not the expected {sha256}"
                raise Refusal(error("hash-mismatch", layer, message, "check the mirror that served it"))
        return found

    def fetch(self, location: str | Path, sha256: str, layer: Layer = "python") -> Path:
        """Return a file with that hash: the location itself if it is a path, else a download in the cache."""
        if path := local_path(location):
            return verify_file(path, sha256, layer)
        self.download(str(location), cache_path(sha256), sha256, layer=layer)
        return cache_path(sha256)

    def _chunks(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        started = time.monotonic()
        size = 0
        while chunk := response.raw.read1(2**18, decode_content=True):
            size += len(chunk)
            if size > limit:
                raise HttpError(response.url, f"the reply is over {limit} bytes", response.status_code)
            if time.monotonic() - started > self._settings.timeout + size / _SLOWEST_RATE:
                raise requests.Timeout
            yield chunk
        if response.raw.length_remaining:
            raise requests.exceptions.ChunkedEncodingError

    def _send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        data: Body | None,
        use: Callable[[requests.Response], T],
    ) -> T:
        attempt = 0
        while True:
            wait = min(0.25 * 2**attempt, _LONGEST_WAIT)
            retries = 0 if isinstance(data, FileBody) else self._settings.retries
            try:
                with self._open(method, url, headers, data) as response:
                    if response.status_code not in _PASSING:
                        return use(response)
                    failure = status_error(url, response.status_code)
                    asked = response.headers.get("Retry-After", "")
                    wait = float(asked) if asked.isdecimal() else wait
            except (requests.RequestException, HTTPError) as problem:
                cause, retries = _cause(problem, retries)
                failure = HttpError(url, cause)
            attempt += 1
            if attempt > retries or wait > _LONGEST_WAIT:
                raise failure
            time.sleep(wait)

    def _open(
        self, method: str, url: str, headers: Mapping[str, str], data: Body | None
    ) -> requests.Response:
        """Return the response at the end of any redirects. A form, which may hold a secret, follows none."""
        certificates = self._settings.certificates
        if certificates and url.startswith("https:") and not Path(certificates).exists():
            raise SurroundingsError(f"the CA bundle {certificates} does not exist", "set ENVLOCK_CA_BUNDLE")

        patience = _LONGEST_STORING if method in ("PUT", "PATCH") else self._settings.timeout
        try:
            for _ in range(_MOST_REDIRECTS):
                _log.debug("%s %s", method, shown(url))
                response = self._session.request(
                    method,
                    url,
                    headers=headers,
                    data=data,
                    stream=True,
                    timeout=(self._settings.timeout, patience),
                    # Credentials that were given must not give way to .netrc.
                    auth=_as_it_is if "Authorization" in headers else _user_of(url),
                )
                if not response.is_redirect:
                    return response
                response.close()
                if isinstance(data, Mapping):
                    break
                url, headers = self._redirected(response, url, headers)
        except ValueError:
            raise requests.exceptions.InvalidURL from None
        raise requests.TooManyRedirects

    def _redirected(
        self, response: requests.Response, url: str, headers: Mapping[str, str]
    ) -> tuple[str, Mapping[str, str]]:
        target = urljoin(url, response.headers["Location"])
        kept = {name: value for name, value in headers.items() if name != "Authorization"}
        sent = response.request.headers.get("Authorization")
        if sent and not self._session.should_strip_auth(url, target):  # type: ignore[no-untyped-call]
            kept["Authorization"] = sent
        return target, kept


def _as_it_is(request: requests.PreparedRequest) -> requests.PreparedRequest:
    return request


def _user_of(url: str) -> HTTPBasicAuth | None:
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return HTTPBasicAuth(unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or ""))


def _cause(problem: Exception, retries: int) -> tuple[str, int]:
    """Return words for a failure, and how many of the allowed retries it is worth."""
    text = repr(problem)
    if isinstance(problem, requests.exceptions.SSLError):
        return "TLS failed (ENVLOCK_CA_BUNDLE names a CA bundle)", 0
    if isinstance(problem, requests.exceptions.InvalidURL | requests.TooManyRedirects):
        return "the URL or a redirect from it is not usable", 0
    if isinstance(problem, requests.exceptions.ProxyError):
        return "the proxy does not let it through", min(retries, 1)
    if "NameResolution" in text:
        return "the host name does not resolve", 0
    if isinstance(problem, requests.Timeout) or "timed out" in text:
        return "timed out", min(retries, 1)
    if "NewConnection" in text:
        return "cannot connect", min(retries, 1)
    return "the reply was cut short or corrupt", retries
