"""Give uv the logins for the files on envlock's own pages, without writing them to the disk."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from envlock.model.secrets import holds_secret
from envlock.packages.index.pages import IndexFile


class Logins(NamedTuple):
    """`settings` are lines of uv.toml. `signed` says that a link has a secret in its query."""

    settings: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    signed: bool = False


def without_login(file: IndexFile) -> IndexFile:
    if "://" not in file.url or "@" not in file.url:
        return file
    url = urlsplit(file.url)
    return file._replace(url=url._replace(netloc=url.netloc.rpartition("@")[2]).geturl())


def logins_for(files: Iterable[IndexFile]) -> Logins:
    """Return what lets uv read these files from a page that lists them without their logins.

    uv sends an index's login to every file on its server. So each server is declared as an index that no
    package is taken from, and its login goes in the environment.
    """
    remote = [file for file in files if "://" in file.url]
    servers = {urlsplit(file.url)._replace(path="", query="", fragment="") for file in remote}

    settings = []
    variables = []
    for number, server in enumerate(sorted(server for server in servers if server.username)):
        address = f"{server.scheme}://{server.netloc.rpartition('@')[2]}/"
        settings += ["[[index]]", f'name = "login{number}"', f'url = "{address}"', "explicit = true"]
        variables.append((f"UV_INDEX_LOGIN{number}_USERNAME", unquote(server.username or "")))
        variables.append((f"UV_INDEX_LOGIN{number}_PASSWORD", unquote(server.password or "")))

    signed = any(holds_secret(without_login(file).url) for file in remote if "?" in file.url)
    return Logins(tuple(settings), tuple(variables), signed)
