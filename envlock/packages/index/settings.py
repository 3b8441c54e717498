"""Where the indexes are: by envlock's settings, else uv's and pip's, else uv's built-in ones."""

import configparser
import os
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from envlock.model.errors import InputError, SurroundingsError
from envlock.model.secrets import redact
from envlock.packages.resolvers.uv_command import compile_with_uv
from envlock.system.settings import Settings
from envlock.system.settings import home as settings_home

PYPI = "pypi"
PYTORCH = "pytorch"


def checked_url(text: str, key: str) -> str:
    """Return an http, https or file URL without its last slash. The path of a folder becomes a file URL."""
    url = text.strip()
    if "://" not in url and Path(url).expanduser().is_dir():
        return Path(url).expanduser().resolve().as_uri()
    try:
        parts = urlsplit(url)
        usable = parts.scheme == "file" or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        )
    except ValueError:
        usable = False

    if not usable or re.search(r"\s", url):
        shown = re.sub(r"^.*@", "***@", url) if "@" in url else redact(url)
        raise InputError(f"{shown!r} is not the URL of an index", "give an http, https or file URL", key=key)
    return url.rstrip("/")


def extra_indexes(settings: Settings) -> dict[str, str]:
    indexes = {}
    for entry in settings.extra_indexes:
        name, _, url = entry.partition("=")
        name = name.strip().lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", name) or name in (PYPI, PYTORCH):
            fix = f"write each as NAME=URL, with a name other than {PYPI} and {PYTORCH}"
            raise InputError("an index has no name of its own", fix, key="extra_indexes")
        indexes[name] = checked_url(url, "extra_indexes")
    return indexes


def pypi_url(settings: Settings) -> str:
    if settings.index_url:
        return checked_url(settings.index_url, "index_url")
    url = _uv_index(settings, configured=True)
    if (pips := pip_setting("index-url")) and url == _uv_index(settings, configured=False):
        return checked_url(pips, "pip's index-url")
    return checked_url(url, "uv's default index")


def public_index() -> str:
    """Return uv's built-in index."""
    return _uv_index(Settings(), configured=False)


def pytorch_url(settings: Settings, suffix: str) -> str:
    return f"{pytorch_root(settings)}/{suffix}"


def pytorch_root(settings: Settings) -> str:
    """Return the URL above cu126/ and its like."""
    if settings.torch_index:
        root = checked_url(settings.torch_index, "torch_index")
        return re.sub(r"/(?:cu[0-9]+|cpu)$", "", root)
    # uv has no command that prints this URL, but its log names the page that it would ask for.
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "in.txt").write_text("torch\n")
        arguments = ["in.txt", "--torch-backend=cpu", "--offline", "--no-cache", "--verbose"]
        log = compile_with_uv(arguments, Path(folder), settings).err

    if not (found := re.search(r"(https://\S+)/cpu/torch/", log)):
        raise SurroundingsError(
            "this uv does not say where PyTorch's index is", "set ENVLOCK_TORCH_INDEX to the URL above cu126/"
        )
    return found[1]


def _uv_index(settings: Settings, *, configured: bool) -> str:
    # An empty folder keeps some project's own pyproject.toml out of it.
    with tempfile.TemporaryDirectory() as folder:
        done = compile_with_uv(
            ["-", "--emit-index-url", "--offline"], Path(folder), settings, configured=configured
        )
    if not (found := re.search(r"(?m)^--index-url (\S+)", done.out)):
        cause = redact(done.err.strip().splitlines()[0]) if done.code else "it is set to use none"
        raise InputError(
            f"uv names no default index: {cause}", "correct uv's settings, or set ENVLOCK_INDEX_URL"
        )
    return found[1]


def pip_setting(key: str) -> str | None:
    """Return one of pip's settings, such as index-url, from its variable or else from its files."""
    if value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}"):
        return value

    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files():
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            raise InputError("pip's settings cannot be read", "correct the file", file=str(file)) from None

    for section in ("install", "global"):
        for spelling in (key, key.replace("-", "_")):
            if value := parser.get(section, spelling, fallback=None):
                return value
    return None


def config_folders() -> list[Path]:
    """Return the XDG folders in which pip and uv look for their settings, the user's own last."""
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    return [*map(Path, shared), Path(os.environ.get("XDG_CONFIG_HOME") or settings_home() / ".config")]


def _pip_files() -> list[Path]:
    """Return pip's files of settings. A later one overrides an earlier one."""
    own = os.environ.get("PIP_CONFIG_FILE")
    if own == os.devnull:
        return []

    *shared, users = (folder / "pip/pip.conf" for folder in config_folders())
    files = [
        *shared,
        Path("/etc/pip.conf"),
        settings_home() / ".pip/pip.conf",
        users,
        Path(sys.prefix, "pip.conf"),
    ]
    if own:
        files.append(Path(own))
    return [file for file in files if os.access(file, os.R_OK)]
