"""A registry's credentials, from where `docker login` and `podman login` keep them."""

import base64
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envlock.model.errors import SurroundingsError
from envlock.system.process import execute
from envlock.system.settings import home

# The user name by which a credential helper marks its secret as an identity token.
TOKEN_USER = "<token>"


class Login(NamedTuple):
    user: str
    secret: str

    def __repr__(self) -> str:
        return "Login(***)"

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or home() / ".docker")


def read_json(path: Path) -> dict[str, Any]:
    """Return one of Docker's settings files; empty if it is absent or unreadable."""
    try:
        data = json.loads(path.read_text("utf-8-sig").strip() or "{}")
    except OSError:
        return {}
    except ValueError:
        data = None
    if not isinstance(data, dict):
        raise SurroundingsError(f"{path} is not a JSON object", "mend or remove it")
    return data


def find_login(servers: tuple[str, ...], timeout: float) -> Login | None:
    """Return the login for a registry. `servers` are its names, the one that helpers know it by first."""
    hosts = {_host(server) for server in servers}
    for path in _files():
        try:
            if login := _login_in(read_json(path), servers[0], hosts, timeout):
                return login
        except (AttributeError, TypeError, ValueError):
            raise SurroundingsError(f"{path} holds a malformed login", "log in again") from None
    return None


def _files() -> Iterator[Path]:
    if named := os.environ.get("REGISTRY_AUTH_FILE"):
        yield Path(named)
    yield docker_folder() / "config.json"
    for folder in (os.environ.get("XDG_RUNTIME_DIR"), home() / ".config"):
        if folder:
            yield Path(folder) / "containers" / "auth.json"


def _host(server: str) -> str:
    return server.split("://")[-1].partition("/")[0]


def _login_in(config: dict[str, Any], server: str, hosts: set[str], timeout: float) -> Login | None:
    def entries(table: str) -> list[Any]:
        return [entry for key, entry in (config.get(table) or {}).items() if _host(key) in hosts]

    helper = next(iter(entries("credHelpers")), config.get("credsStore"))
    if helper and (login := _ask_helper(helper, server, timeout)):
        return login
    for entry in entries("auths"):
        if entry.get("identitytoken"):
            return Login(TOKEN_USER, entry["identitytoken"])
        if entry.get("auth"):
            return Login(*base64.b64decode(entry["auth"]).decode().split(":", 1))
        if entry.get("username"):
            return Login(entry["username"], entry.get("password", ""))
    return None


def _ask_helper(name: str, server: str, timeout: float) -> Login | None:
    """Ask a credential helper for a login.

    Return None if it has none or is broken, as the image may be public.
    """
    if not re.fullmatch(r"[\w.-]+", name):
        return None
    try:
        ran = execute([f"docker-credential-{name}", "get"], stdin=server.encode(), timeout=timeout)
        answer = json.loads(ran.out)
        return Login(answer["Username"], answer["Secret"]) if answer["Secret"] and not ran.code else None
    except (SurroundingsError, ValueError, KeyError, TypeError):
        return None
