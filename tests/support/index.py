"""A package index on loopback: PEP 503 and 691 pages, range requests, basic auth and faults.

with Index(tmp_path / "index") as index:
    make_wheel(index.pypi, "six", "1.0")
    make_torch(index.pytorch("cu126"))
    index.use(monkeypatch)
"""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envlock.model.packages import canonical_name

JSON = "application/vnd.pypi.simple.v1+json"


class Index:
    """Each folder of wheels under `root` is an index at the same path: simple/, whl/cu126/, any other.

    `faults` maps a pattern for the request's path to a status, "hang", "cut", "corrupt" or a URL to
    redirect to; a list is used up one request at a time. `requests` holds each (path, headers).
    `yanked` holds the names of files that the JSON pages mark as yanked.
    `uploaded` maps the names of files to the days that those pages give; others have none, as on devpi.
    """

    def __init__(self, root, *, auth=None, ranges=True, hashes=True, html_only=False):
        self.root = Path(root)
        self.auth, self.ranges, self.hashes, self.html_only = auth, ranges, hashes, html_only
        self.faults = {}
        self.yanked = set()
        self.uploaded = {}
        self.requests = []
        self.sent = {}
        self.closing = threading.Event()
        self.pypi = self.folder("simple")
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if not self.closing.is_set():
            self.closing.set()
            self._server.shutdown()
            self._server.server_close()

    def folder(self, path):
        (self.root / path).mkdir(parents=True, exist_ok=True)
        return self.root / path

    def pytorch(self, suffix):
        return self.folder(f"whl/{suffix}")

    def url_of(self, path):
        """With the user and password in it, if the index asks for them."""
        login = f"{':'.join(quote(part, safe='') for part in self.auth)}@" if self.auth else ""
        return f"{self.origin.replace('://', f'://{login}')}/{path}"

    @property
    def url(self):
        return self.url_of("simple")

    @property
    def torch_url(self):
        return self.url_of("whl")

    def use(self, monkeypatch):
        """Make it envlock's only source of packages."""
        monkeypatch.setenv("ENVLOCK_INDEX_URL", self.url)
        monkeypatch.setenv("ENVLOCK_TORCH_INDEX", self.torch_url)
        monkeypatch.setenv("UV_CACHE_DIR", str(self.root.parent / "uv-cache"))
        return self

    def fault_for(self, path):
        for pattern, fault in self.faults.items():
            if re.search(pattern, path) and fault:
                return fault.pop(0) if isinstance(fault, list) else fault
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server.index
        self.place = unquote(urlsplit(self.path).path)
        index.requests.append((self.place, dict(self.headers)))
        self.fault = index.fault_for(self.place)
        login = index.auth and "Basic " + base64.b64encode(":".join(index.auth).encode()).decode()
        file = index.root / self.place.strip("/")
        if login and self.headers.get("Authorization") != login:
            self._send(401, b"", {"WWW-Authenticate": 'Basic realm="index"'})
        elif isinstance(self.fault, int):
            self._send(self.fault, b"", {"Retry-After": "0"})
        elif self.fault == "hang":
            index.closing.wait(60)
            self.close_connection = True
        elif str(self.fault).startswith("http"):
            self._send(302, b"", {"Location": self.fault + self.path})
        elif ".." in file.parts:
            self._send(404, b"")
        elif file.is_file():
            self._file(file.read_bytes())
        else:
            self._page(file.parent, file.name)

    do_HEAD = do_GET

    def _page(self, folder, name):
        index = self.server.index
        paths = [
            path
            for path in sorted(folder.glob("*-*"))
            if path.is_file() and canonical_name(re.split(r"-(?=[0-9])", path.name)[0]) == name
        ]
        files = [
            {
                "filename": path.name,
                "url": f"../{quote(path.name)}",
                "hashes": {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()} if index.hashes else {},
                "size": path.stat().st_size,
                "yanked": path.name in index.yanked,
            }
            for path in paths
        ]
        for file in files:
            if day := index.uploaded.get(file["filename"]):
                file["upload-time"] = f"{day}T12:00:00Z"
        if not files:
            self._send(404, b"")
        elif JSON in self.headers.get("Accept", "") and not index.html_only:
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            self._send(200, json.dumps(page).encode(), {"Content-Type": JSON})
        else:
            links = "".join(
                f'<a href="{file["url"]}{"".join(f"#{k}={v}" for k, v in file["hashes"].items())}">'
                f"{file['filename']}</a><br>"
                for file in files
            )
            self._send(200, f"<html><body>{links}</body></html>".encode(), {"Content-Type": "text/html"})

    def _file(self, data):
        if not self.server.index.ranges:
            return self._send(200, data)
        asked = re.fullmatch(r"bytes=([0-9]*)-([0-9]*)", self.headers.get("Range", ""))
        if not asked:
            return self._send(200, data, {"Accept-Ranges": "bytes"})
        start = int(asked[1]) if asked[1] else max(0, len(data) - int(asked[2]))
        end = min(int(asked[2]) + 1, len(data)) if asked[1] and asked[2] else len(data)
        if start >= len(data):
            return self._send(416, b"", {"Content-Range": f"bytes */{len(data)}"})
        return self._send(206, data[start:end], {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        elif self.fault == "corrupt":
            body = bytes(byte ^ 0x55 for byte in body)
        sent = self.server.index.sent
        sent[self.place] = sent.get(self.place, 0) + len(body)
        self.wfile.write(body)
