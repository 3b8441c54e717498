"""Where an image's name is served: its mirrors, then its registry, as Docker would look."""

# Loading an HTTP library takes a tenth of a warm solve, so it waits until a request is made.
# ruff: noqa: PLC0415

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envlock.containers.registry.credentials import docker_folder, read_json
from envlock.model.bases import Reference
from envlock.system.settings import Settings, home


def hub_host() -> str:
    """Return the host name that stands for Docker Hub in an image's name."""
    from docker.auth import INDEX_NAME

    return str(INDEX_NAME)


def with_host(image: str, hub: str) -> str:
    """Put Docker Hub's host before a name that has none. Podman does not assume it, as Docker does."""
    if Reference.parse(image).registry:
        return image
    return f"{hub}/{image}"


def _hub_api() -> str:
    return f"registry-1.{hub_host()}"


def _hub_names() -> tuple[str, ...]:
    from docker.auth import INDEX_NAME, INDEX_URL

    return INDEX_URL, INDEX_NAME, f"index.{INDEX_NAME}", _hub_api()


class Endpoint(NamedTuple):
    """One repository on one host. `schemes` are tried in turn; `user` is a mirror URL's `name:password`."""

    host: str
    repository: str
    schemes: tuple[str, ...]
    user: str = ""

    @property
    def servers(self) -> tuple[str, ...]:
        """The names that its login may be stored under."""
        return _hub_names() if self.host == _hub_api() else (self.host,)

    @property
    def certificates(self) -> str | None:
        folders = (docker_folder() / "certs.d", Path("/etc/docker/certs.d"), Path("/etc/containers/certs.d"))
        return next((str(file) for folder in folders for file in (folder / self.host).glob("*.crt")), None)


def on_hub(reference: Reference) -> bool:
    return reference.registry is None or reference.registry in _hub_names()


def endpoints(reference: Reference, settings: Settings) -> list[Endpoint]:
    """Return the places that serve an image, in the order to try them.

    envlock's own mirror stands in for Docker Hub; Docker's only come before it.
    """
    own = own_endpoint(reference)
    if not on_hub(reference):
        return [own]
    if settings.registry_mirror:
        return [_endpoint(settings.registry_mirror, own.repository)]
    return [*(_endpoint(mirror, own.repository) for mirror in _daemon("registry-mirrors")), own]


def own_endpoint(reference: Reference) -> Endpoint:
    """Return an image's repository in its own registry. A push goes there, and never to a mirror."""
    if reference.registry and not on_hub(reference):
        return _endpoint(reference.registry, reference.repository)
    if "/" in reference.repository:
        return _endpoint(_hub_api(), reference.repository)
    return _endpoint(_hub_api(), f"library/{reference.repository}")


def pull_name(image: str, digest: str, settings: Settings) -> str:
    """Return the name by which an engine gets an image: at envlock's mirror, of which the engine knows
    nothing.
    """
    reference = Reference.parse(image)._replace(tag=None, digest=digest)
    if settings.registry_mirror and on_hub(reference):
        (mirror,) = endpoints(reference, settings)
        reference = reference._replace(registry=mirror.host, repository=mirror.repository)
    return str(reference)


def _endpoint(place: str, repository: str) -> Endpoint:
    scheme, _, rest = place.strip().rpartition("://")
    user, _, rest = rest.rpartition("@")
    host, _, path = rest.strip("/").partition("/")
    prefix = re.sub(r"^v2(?:/|$)", "", path)
    schemes = (scheme.lower(),) if scheme else _schemes(host)
    return Endpoint(host=host, repository=f"{prefix}/{repository}".lstrip("/"), schemes=schemes, user=user)


def _schemes(host: str) -> tuple[str, ...]:
    if re.fullmatch(r"(?:localhost|127(?:\.[0-9]+){3})(?::[0-9]+)?", host):
        return ("http", "https")
    return ("https", "http") if host in _daemon("insecure-registries") else ("https",)


def _daemon_folders() -> list[Path]:
    """Return the settings folders of Docker Desktop, of a rootless daemon, and of the system's."""
    return [docker_folder(), home() / ".config" / "docker", Path("/etc/docker")]


def _daemon(key: str) -> Iterator[str]:
    for folder in _daemon_folders():
        if isinstance(items := read_json(folder / "daemon.json").get(key), list):
            yield from map(str, items)
