"""Reading images through the OCI distribution API. All that is read is checked against its digest."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin

from envlock.containers.registry.auth import Connection
from envlock.containers.registry.hosts import endpoints, on_hub
from envlock.model.bases import Reference, parse_digest
from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.model.hardware import Platform
from envlock.system.replies import HttpError
from envlock.system.settings import Settings

T = TypeVar("T")
MANIFEST_TYPES = ", ".join(
    (
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    )
)
_MOST_PAGES = 1000


class RegistryError(SurroundingsError):
    """No usable answer from a registry or its mirrors. `status` is None if none answered."""

    def __init__(self, message: str, fix: str | None, status: int | None) -> None:
        super().__init__(message, fix)
        self.status = status


class Blob(NamedTuple):
    digest: str
    size: int


class Image(NamedTuple):
    """One platform's image. `documents` lead from `digest` to it: any index, the manifest, the config."""

    digest: str
    documents: tuple[bytes, ...]
    config: Mapping[str, Any]
    layers: tuple[Blob, ...]


def digest_of_bytes(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def walk_image(name: str, top: bytes, platform: Platform, read: Callable[[str, str], bytes]) -> Image:
    """Follow a manifest or an index down to a platform's image. `read` takes a kind and a digest."""

    def follow(kind: str, digest: str) -> dict[str, Any]:
        documents.append(_verified(read(kind, parse_digest(digest)), digest, name))
        return dict(json.loads(documents[-1]))

    documents = [top]
    with _well_formed(name):
        manifest = json.loads(top)
        if "manifests" in manifest:
            offered = {_platform(entry.get("platform") or {}): entry for entry in manifest["manifests"][::-1]}
            _require_platform(name, platform, list(offered))
            manifest = follow("manifests", offered[platform]["digest"])
        config = follow("blobs", manifest["config"]["digest"])
        _require_platform(name, platform, [_platform(config)])
        layers = tuple(Blob(parse_digest(item["digest"]), int(item["size"])) for item in manifest["layers"])
    return Image(digest=digest_of_bytes(top), documents=tuple(documents), config=config, layers=layers)


class Registry:
    """The repository of one image name."""

    def __init__(self, image: str, settings: Settings) -> None:
        self._name = image
        self._reference = Reference.parse(image)
        self._connections = [
            Connection(endpoint, scheme, settings)
            for endpoint in endpoints(self._reference, settings)
            for scheme in endpoint.schemes
        ]

    def digest(self, which: str | None = None) -> str | None:
        """Return what a tag or digest (by default, the name's) now stands for; None if it is gone."""
        which = which or self._which

        def ask(connection: Connection) -> str:
            # Docker Hub does not count a HEAD against its rate limit.
            reply = connection.request(connection.url(f"manifests/{which}"), MANIFEST_TYPES, "HEAD")
            said = reply.headers.get("Docker-Content-Digest", "")
            whole = re.fullmatch(r"sha256:[0-9a-f]{64}", said)
            return said if whole else digest_of_bytes(self._manifest(connection, which))

        try:
            return self._first(ask)
        except RegistryError as problem:
            if problem.status == 404:
                return None
            raise

    def image(self, platform: Platform, digest: str | None = None) -> Image | None:
        """Return the image for a platform; None if the registry has no such tag or digest."""

        def read(kind: str, digest: str) -> bytes:
            return self._first(
                lambda at: at.request(at.url(f"{kind}/{digest}"), f"{MANIFEST_TYPES}, */*").body
            )

        try:
            top = self._first(lambda connection: self._manifest(connection, digest or self._which))
        except RegistryError as problem:
            if problem.status == 404:
                return None
            raise
        return walk_image(self._name, top, platform, read)

    def save_blob(self, blob: Blob, target: Path) -> None:
        self._first(lambda connection: connection.download(blob.digest, blob.size, target))

    def tags(self) -> list[str]:
        return self._first(self._tags)

    @property
    def _which(self) -> str:
        return self._reference.digest or self._reference.tag or "latest"

    def _manifest(self, connection: Connection, which: str) -> bytes:
        reply = connection.request(connection.url(f"manifests/{which}"), MANIFEST_TYPES)
        expected = which if ":" in which else reply.headers.get("Docker-Content-Digest", "")
        return _verified(reply.body, expected, self._name) if expected.startswith("sha256:") else reply.body

    def _tags(self, connection: Connection) -> list[str]:
        tags: list[str] = []
        seen: set[str] = set()
        url = connection.url("tags/list?n=1000")
        while url not in seen and len(seen) < _MOST_PAGES and url.startswith(connection.origin):
            seen.add(url)
            reply = connection.request(url)
            with _well_formed(self._name):
                tags += map(str, json.loads(reply.body)["tags"] or ())
                link = re.search(r'<([^>]*)>[^,]*\brel="?next', reply.headers.get("Link", ""))
                if not link:
                    return tags
                url = urljoin(url, link[1])
        raise HttpError(connection.url("tags/list"), "its pages never end, or lead to another host", 200)

    def _first(self, ask: Callable[[Connection], T]) -> T:
        """Return the answer of the first host that has one. That host is asked first from then on."""
        failures: dict[str, HttpError] = {}
        for connection in self._connections:
            earlier = failures.get(connection.endpoint.host)
            if earlier and not is_wrong_scheme(earlier):
                continue
            try:
                answer = ask(connection)
            except HttpError as problem:
                if not earlier or earlier.status == 400 or (problem.status and not is_wrong_scheme(problem)):
                    failures[connection.endpoint.host] = problem
            else:
                if failures:
                    self._connections.sort(key=lambda other: other is not connection)
                return answer
        raise self._failure(*failures.popitem())

    def _failure(self, host: str, problem: HttpError) -> RegistryError:
        mirror = ", or name a mirror in ENVLOCK_REGISTRY_MIRROR" if on_hub(self._reference) else ""
        if problem.status in (401, 403):
            fix = f"check the name, and run `docker login {host}`"
        elif problem.status == 429:
            fix = f"wait, run `docker login` for a higher limit{mirror}"
        else:
            fix = f"check the registry and the way to it{mirror}"
        return RegistryError(f"cannot read {self._name} from {host}: {problem.cause}", fix, problem.status)


def is_wrong_scheme(problem: HttpError) -> bool:
    """Say whether this is how a server of TLS answers plain HTTP, or the reverse, or a port that is shut."""
    return problem.status == 400 or (problem.status is None and problem.cause != "timed out")


def _verified(data: bytes, digest: str, name: str) -> bytes:
    if (found := digest_of_bytes(data)) != digest:
        message = f"what was read for {name} has the digest {found}, not the expected {digest[:71]}"
        raise Refusal(error("hash-mismatch", "image", message, "check the registry or mirror that served it"))
    return data


@contextmanager
def _well_formed(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError, InputError):
        message = f"cannot read {name}: the reply is not what a registry of OCI or Docker v2 images sends"
        raise RegistryError(message, "check the registry, and any proxy on the way to it", 200) from None


def _platform(fields: Mapping[str, Any]) -> str:
    return f"{fields.get('os', 'unknown')}/{fields.get('architecture', 'unknown')}"


def _require_platform(name: str, platform: Platform, offered: list[str]) -> None:
    if platform not in offered:
        raise wrong_platform(name, platform, offered)


def wrong_platform(name: str, platform: Platform, offered: list[str]) -> Refusal:
    others = ", ".join(sorted(set(offered) - {"unknown/unknown"})) or "no known platform"
    message = f"{name} is built for {others}, and not for {platform}"
    return Refusal(error("base-platform", "image", message, "choose another base, or set image.platform"))
