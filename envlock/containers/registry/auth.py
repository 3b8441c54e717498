"""Requests to one repository on one host, answering its Basic or Bearer challenge."""

# Loading an HTTP library takes a tenth of a warm solve, so it waits until a request is made.
# ruff: noqa: PLC0415

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlencode

from envlock.containers.registry.credentials import TOKEN_USER, Login, find_login
from envlock.containers.registry.hosts import Endpoint
from envlock.system.replies import HttpError, Reply
from envlock.system.settings import Settings

_LARGEST_DOCUMENT = 16 * 2**20


class Connection:
    def __init__(self, endpoint: Endpoint, scheme: str, settings: Settings) -> None:
        self.endpoint = endpoint
        self.origin = f"{scheme}://{endpoint.host}/"
        self._root = f"{self.origin}v2/{endpoint.repository}/"
        self._timeout = settings.timeout
        from envlock.system.http import Http

        self._http = Http(settings._replace(ca_bundle=endpoint.certificates or settings.ca_bundle))
        self._authorization: dict[str, str] = {}

    def url(self, path: str) -> str:
        return self._root + path

    def request(self, url: str, accept: str = "*/*", method: str = "GET") -> Reply:
        def send() -> Reply:
            headers = {"Accept": accept, **self._authorization}
            return self._http.request(url, headers, method=method, limit=_LARGEST_DOCUMENT)

        reply = send()
        # A challenge from a host that a redirect led to is not the registry's, and gets no login.
        if reply.status == 401 and reply.url.lower().startswith(self.origin.lower()) and self._answer(reply):
            reply = send()
        return reply.checked()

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

    def _answer(self, reply: Reply) -> bool:
        kind, _, rest = reply.headers.get("WWW-Authenticate", "").partition(" ")
        challenge = {key.lower(): a or b for key, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^,\s]*))', rest)}
        login = self._login()
        if kind.lower() == "bearer" and "realm" in challenge:
            self._authorization = {"Authorization": f"Bearer {self._token(challenge, login)}"}
        elif kind.lower() == "basic" and login:
            self._authorization = {"Authorization": login.basic}
        return bool(self._authorization)

    def _login(self) -> Login | None:
        if self.endpoint.user:
            user, _, password = self.endpoint.user.partition(":")
            return Login(unquote(user), unquote(password))
        return find_login(self.endpoint.servers, self._timeout)

    def _token(self, challenge: dict[str, str], login: Login | None) -> str:
        realm = challenge["realm"]
        if login and self.origin.startswith("https:") and not realm.startswith("https:"):
            raise HttpError(realm, "the registry asks for the login over plain HTTP")
        asked = {
            "service": challenge.get("service", ""),
            "scope": f"repository:{self.endpoint.repository}:pull",
        }
        if login and login.user == TOKEN_USER:
            form = {"grant_type": "refresh_token", "refresh_token": login.secret, "client_id": "envlock"}
            reply = self._http.request(realm, method="POST", data=asked | form)
        else:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(asked)}"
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
