"""Requests to one repository on one host, answering its Basic or Bearer challenge."""

# Loading an HTTP library takes a tenth of a warm solve, so it waits until a request is made.
# ruff: noqa: PLC0415

import json
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urlencode, urlsplit

from envlock.containers.registry.credentials import TOKEN_USER, Login, find_login
from envlock.containers.registry.hosts import Endpoint
from envlock.system.replies import Body, FileBody, HttpError, Reply
from envlock.system.settings import Settings

_LARGEST_DOCUMENT = 16 * 2**20


class Connection:
    """A token is asked for `actions` on the repository, and for reading the repositories in `also_reads`."""

    def __init__(
        self,
        endpoint: Endpoint,
        scheme: str,
        settings: Settings,
        actions: str = "pull",
        also_reads: Sequence[str] = (),
    ) -> None:
        self.endpoint = endpoint
        self.origin = f"{scheme}://{endpoint.host}/"
        self._root = f"{self.origin}v2/{endpoint.repository}/"
        self._timeout = settings.timeout
        self._scopes = [f"repository:{endpoint.repository}:{actions}"]
        self._scopes += [f"repository:{repository}:pull" for repository in also_reads]
        from envlock.system.http import Http

        # Harbor takes a client that returns its cookie for a browser, and refuses its uploads.
        settings = settings._replace(ca_bundle=endpoint.certificates or settings.ca_bundle)
        self._http = Http(settings, keeps_cookies=False)
        self._challenge = ""
        self._logging_in = threading.Lock()
        self._authorization: dict[str, str] = {}

    def url(self, path: str) -> str:
        return self._root + path

    def request(self, url: str, accept: str = "*/*", method: str = "GET") -> Reply:
        return self.send(method, url, {"Accept": accept}).checked()

    def send(self, method: str, url: str, headers: Mapping[str, str], body: Body | None = None) -> Reply:
        """Return the reply, even if it is a refusal. If the registry asks for a login, log in and repeat."""

        def send_once() -> Reply:
            login = self._authorization if self._is_own(url) else {}
            return self._http.request(
                url, {**headers, **login}, method=method, data=body, limit=_LARGEST_DOCUMENT
            )

        used = self._authorization
        reply = send_once()
        if self._logs_in_after(reply, used) and not isinstance(body, FileBody):
            reply = send_once()
        return reply

    def download(self, digest: str, size: int, target: Path) -> None:
        url = self.url(f"blobs/{digest}")
        sha256 = digest.removeprefix("sha256:")
        try:
            self._http.download(url, target, sha256, self._authorization, layer="image", limit=size)
        except HttpError as problem:
            if problem.status != 401:
                raise
            # A token lasts minutes, which one large layer can outlast.
            self.request(self.url("tags/list?n=1"))
            self._http.download(url, target, sha256, self._authorization, layer="image", limit=size)

    def _is_own(self, url: str) -> bool:
        return _origin_of(url) == _origin_of(self.origin)

    def _logs_in_after(self, reply: Reply, used: Mapping[str, str]) -> bool:
        """Log in if a reply calls for it, and say whether the request is worth repeating."""
        # A challenge from a host that a redirect led to is not the registry's, and gets no login.
        if reply.status not in (401, 403) or not self._is_own(reply.url):
            return False

        # ECR answers a login that has expired with 403, and with no new challenge.
        self._challenge = reply.headers.get("WWW-Authenticate", self._challenge)
        with self._logging_in:
            # Another thread may have logged in since the request was sent.
            if self._authorization is used:
                self._log_in()
        return bool(self._authorization)

    def _log_in(self) -> None:
        if not self._challenge:
            return
        kind, _, rest = self._challenge.partition(" ")
        challenge = {key.lower(): a or b for key, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^,\s]*))', rest)}
        login = self._login()
        if kind.lower() == "bearer" and "realm" in challenge:
            self._authorization = {"Authorization": f"Bearer {self._token(challenge, login)}"}
        elif kind.lower() == "basic" and login:
            self._authorization = {"Authorization": login.basic}

    def _login(self) -> Login | None:
        if self.endpoint.user:
            user, _, password = self.endpoint.user.partition(":")
            return Login(unquote(user), unquote(password))
        return find_login(self.endpoint.servers, self._timeout)

    def _token(self, challenge: dict[str, str], login: Login | None) -> str:
        realm = challenge["realm"]
        if login and self.origin.startswith("https:") and not realm.startswith("https:"):
            raise HttpError(realm, "the registry asks for the login over plain HTTP")
        service = challenge.get("service", "")
        if login and login.user == TOKEN_USER:
            form = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "envlock"}
            form |= {"service": service, "scope": " ".join(self._scopes)}
            reply = self._http.request(realm, method="POST", data=form)
        else:
            query = urlencode({"service": service, "scope": self._scopes}, doseq=True)
            url = f"{realm}{'&' if '?' in realm else '?'}{query}"
            reply = self._http.request(url, {"Authorization": login.basic} if login else None)
        if reply.status >= 400:
            raise HttpError(realm, f"HTTP {reply.status}, it gives no token", 401)

        try:
            answer = json.loads(reply.body)
            token = answer.get("token") or answer["access_token"]
            if re.fullmatch(r"[!-~]+", token):
                return str(token)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            pass
        raise HttpError(realm, "the reply holds no token", reply.status)


def _origin_of(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")
