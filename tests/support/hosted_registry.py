"""The real registry behind a front that has the rules of the hosted ones, all at once.

all                 tokens have scopes, and expire
Artifact Registry   an upload has one piece
ECR                 an expired login gets 403; a repository has to exist; requests are rate limited
ECR and Harbor      a tag may be immutable
Harbor              a write that carries its cookie is refused
GHCR                a layer has a largest size, and an upload may be ended
"""

import http.client
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.servers import basic


def _refusal(status, message, **headers):
    return status, headers, json.dumps({"errors": [{"code": "DENIED", "message": message}]}).encode()


class HostedRegistry(ThreadingHTTPServer):
    """With `bearer` off, each request carries the login itself, as at ECR."""

    def __init__(self, behind, *, bearer=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = behind
        self.bearer = bearer
        self.host = f"127.0.0.1:{self.server_port}"
        self.password = "first"
        self.tokens = {}
        self.unreadable = set()
        self.absent = set()
        self.immutable = False
        self.largest_layer = 2**30
        self.throttled = 0
        self.cuts = lambda size: False
        self.during_upload = lambda: None
        self.received = []
        self._filled = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, url, headers, body):
        path = urlsplit(url).path
        query = parse_qs(urlsplit(url).query)
        if path == "/token":
            return self._token(headers, query["scope"])

        repository = re.match(r"/v2/(.+)/(?:blobs|manifests|tags)/", path)[1]
        writes = method not in ("GET", "HEAD")
        needed = {(repository, "push" if writes else "pull")}
        needed |= {(source, "pull") for source in query.get("from", ())}
        if refusal := self._admit(headers.get("Authorization", ""), needed):
            return refusal
        if repository in self.absent:
            return _refusal(404, f"The repository with name '{repository}' does not exist in the registry")
        if writes and (refusal := self._judge_write(method, path, headers, body)):
            return refusal
        return self._forward(method, url, headers, body)

    def _token(self, headers, scopes):
        if headers.get("Authorization") != basic("ci", self.password):
            return _refusal(401, "wrong login")
        granted = set()
        for scope in scopes:
            _, repository, actions = scope.split(":")
            if repository in self.unreadable:
                return _refusal(403, "denied")
            granted |= {(repository, action) for action in actions.split(",")}
        token = f"token-{id(granted)}-{len(self.received)}"
        self.tokens[f"Bearer {token}"] = granted
        return 200, {}, json.dumps({"token": token}).encode()

    def _admit(self, given, needed):
        if self.bearer and not needed <= self.tokens.get(given, set()):
            challenge = f'Bearer realm="http://{self.host}/token",service="hosted"'
            return _refusal(401, "authentication required", **{"WWW-Authenticate": challenge})
        if not self.bearer and not given:
            return _refusal(401, "Not Authorized", **{"WWW-Authenticate": 'Basic realm="hosted"'})
        if not self.bearer and given != basic("ci", self.password):
            return _refusal(403, "Your authorization token has expired. Reauthenticate and try again.")
        return None

    def _judge_write(self, method, path, headers, body):
        if "Cookie" in headers:
            return _refusal(403, "CSRF token invalid")
        if method == "POST" and self.throttled > 0:
            self.throttled -= 1
            return _refusal(429, "Rate exceeded", **{"Retry-After": "0"})
        if method == "PUT" and "/manifests/" in path and self.immutable:
            accept = {"Accept": headers["Content-Type"]}
            if self._forward("HEAD", path, accept, b"")[0] == 200:
                return _refusal(412, "the tag is configured as immutable")
        if body and "/uploads/" in path:
            if path in self._filled:
                return _refusal(405, "chunked uploads are not supported")
            if len(body) > self.largest_layer:
                return _refusal(413, "the layer is too large")
            self._filled.add(path)
            self.received.append(len(body))
            self.during_upload()
        return None

    def _forward(self, method, url, headers, body):
        connection = http.client.HTTPConnection(self.behind)
        try:
            connection.request(method, url, body, {**headers, "Host": self.host})
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()
        finally:
            connection.close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        if self.command == "PATCH" and self.server.cuts(size):
            self.rfile.read(size // 2)
            return

        status, headers, body = self.server.answer(
            self.command, self.path, dict(self.headers), self.rfile.read(size)
        )
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Set-Cookie": "sid=1; Path=/", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PATCH = do_PUT = do_DELETE = do_GET
