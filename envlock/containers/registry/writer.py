"""The requests that write to one repository, in the form that Docker itself sends."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlencode, urljoin

from envlock.containers.registry.auth import Connection
from envlock.containers.registry.client import MANIFEST_TYPES, digest_of_bytes, is_wrong_scheme
from envlock.containers.registry.hosts import endpoints, own_endpoint
from envlock.model.bases import Reference
from envlock.system.replies import Body, FileBody, HttpError, Reply, status_error
from envlock.system.settings import Settings

_ACTIONS = "pull,push"
_BYTES = {"Content-Type": "application/octet-stream"}
_OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_OCI_INDEX = "application/vnd.oci.image.index.v1+json"


class Writer:
    """A repository that has agreed to take an upload. Every failure is an `HttpError`."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        self._settings = settings
        self._endpoint = own_endpoint(reference)
        self._for_mounts: dict[str, Connection] = {}

        failures = []
        for scheme in self._endpoint.schemes:
            self._scheme = scheme
            self._connection = Connection(self._endpoint, scheme, settings, _ACTIONS)
            try:
                self._try_uploading()
                return
            except HttpError as problem:
                if not is_wrong_scheme(problem):
                    raise
                failures.append(problem)
        # Of two failures to speak the right protocol, the one about a certificate says more.
        raise failures[-1] if failures[0].status else failures[0]

    def has_blob(self, digest: str) -> bool:
        reply = self._connection.send("HEAD", self._connection.url(f"blobs/{digest}"), {})
        return reply.status != 404 and _checked(reply).status == 200

    def mount(self, digest: str, source: str) -> bool:
        """Ask the registry to take a blob from `source`, if that is one of its own repositories."""
        for endpoint in endpoints(Reference.parse(source), self._settings):
            if endpoint.host != self._endpoint.host or endpoint.repository == self._endpoint.repository:
                continue

            # A registry may refuse the wider token, so the uploads do not share it.
            wider = Connection(self._endpoint, self._scheme, self._settings, _ACTIONS, [endpoint.repository])
            wider = self._for_mounts.setdefault(endpoint.repository, wider)
            query = urlencode({"mount": digest, "from": endpoint.repository})
            with suppress(HttpError):
                return wider.send("POST", wider.url(f"blobs/uploads/?{query}"), {}).status == 201
        return False

    def upload(self, digest: str, contents: bytes | FileBody) -> None:
        """Send a blob in one piece, since Artifact Registry takes no more.

        The request that ends the upload is empty. If the token has expired meanwhile, only that is repeated.
        """
        place = _next_place(self._send("PATCH", self._start_upload(), _BYTES, contents))
        separator = "&" if "?" in place else "?"
        self._send("PUT", f"{place}{separator}{urlencode({'digest': digest})}", _BYTES)

    def read_manifest(self, digest: str) -> bytes:
        url = self._connection.url(f"manifests/{digest}")
        manifest = self._send("GET", url, {"Accept": MANIFEST_TYPES}).body
        if digest_of_bytes(manifest) != digest:
            raise HttpError(url, "the registry serves another manifest under that digest", 200)
        return manifest

    def put_manifest(self, tag: str, manifest: bytes) -> None:
        url = self._connection.url(f"manifests/{tag}")
        digest = digest_of_bytes(manifest)

        # Where tags are immutable, even the same manifest may be refused a second time.
        present = self._connection.send("HEAD", url, {"Accept": MANIFEST_TYPES})
        if present.status == 200 and present.headers.get("Docker-Content-Digest") == digest:
            return

        reply = self._send("PUT", url, {"Content-Type": _media_type(manifest)}, manifest)
        if reply.headers.get("Docker-Content-Digest", digest) != digest:
            raise HttpError(url, "the registry changed the manifest, so it has another digest", reply.status)

    def _try_uploading(self) -> None:
        place = self._start_upload()
        # Not every registry can cancel an upload. All of them drop an unused one in time.
        with suppress(HttpError):
            self._connection.send("DELETE", place, {})

    def _start_upload(self) -> str:
        return _next_place(self._send("POST", self._connection.url("blobs/uploads/"), {}))

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: Body | None = None) -> Reply:
        return _checked(self._connection.send(method, url, headers, body))


def _next_place(reply: Reply) -> str:
    if not reply.headers.get("Location"):
        raise HttpError(reply.url, "the reply does not say where to upload, as a registry's would", 200)
    return urljoin(reply.url, reply.headers["Location"])


def _media_type(manifest: bytes) -> str:
    fields = json.loads(manifest)
    usual = _OCI_INDEX if "manifests" in fields else _OCI_MANIFEST
    return str(fields.get("mediaType", usual))


def _checked(reply: Reply) -> Reply:
    """Raise an error for a refusal, with the reason that the registry gives."""
    if reply.status < 400:
        return reply
    try:
        reason = str(json.loads(reply.body)["errors"][0]["message"])
    except (ValueError, LookupError, TypeError):
        raise status_error(reply.url, reply.status) from None
    printable = re.sub(r"[^ -~]+", " ", reason)[:300]
    raise HttpError(reply.url, f"HTTP {reply.status}, {printable}", reply.status)
