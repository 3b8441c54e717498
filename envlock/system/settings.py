"""Machine settings: what differs from site to site, and so never enters the lock."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.model.codec import Invalid, Key, decode, fields_of
from envlock.model.errors import InputError, SurroundingsError
from envlock.system.files import read_bytes


class Settings(NamedTuple):
    """Each key comes from a flag, else `ENVLOCK_<KEY>`, else `config.toml`. Unset, the tools' own apply."""

    index_url: Annotated[str | None, Key("The index that stands for PyPI.")] = None
    torch_index: Annotated[str | None, Key("A mirror of PyTorch's index: the URL above cu126/.")] = None
    extra_indexes: Annotated[tuple[str, ...], Key("The team's own indexes, each as NAME=URL.")] = ()
    wheelhouse: Annotated[str | None, Key("A folder of wheels, in place of every index.")] = None
    python_mirror: Annotated[str | None, Key("A mirror of the standalone Python builds.")] = None
    apt_mirror: Annotated[str | None, Key("A mirror of the distro's archive.")] = None
    registry_mirror: Annotated[str | None, Key("A mirror of Docker Hub.")] = None
    ca_bundle: Annotated[str | None, Key("A PEM file of trusted certificates.")] = None
    engine: Annotated[str | None, Key("The engine's command: docker or podman.")] = None
    gpu_access: Annotated[str | None, Key("How containers get the GPU: gpus, runtime, cdi or devices.")] = (
        None
    )
    driver_dir: Annotated[str | None, Key("The driver's folder, for gpu_access = devices.")] = None
    timeout: Annotated[float, Key("Seconds to wait for a server to answer.")] = 30.0
    retries: Annotated[int, Key("How often a failed request is tried again.")] = 3
    osv_url: Annotated[str | None, Key("The vulnerability service of `audit`: OSV's API, or a mirror.")] = (
        None
    )

    @property
    def certificates(self) -> str | None:
        """The CA bundle in force, if not the default one."""
        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE")
        return self.ca_bundle or next(filter(None, map(os.environ.get, names)), None)


def home() -> Path:
    """Return the user's home folder.

    A user with no HOME and no passwd entry has no files of settings, which is no error.
    """
    try:
        return Path.home()
    except RuntimeError:
        return Path("/nonexistent")


def _user_folder(own: str, xdg: str, fallback: str) -> Path:
    """Return one of envlock's folders, which need not exist. One that is closed to this user is an error."""
    return _accessible(os.environ.get(own) or Path(os.environ.get(xdg) or home() / fallback, "envlock"), own)


@cache
def _accessible(place: str | Path, variable: str) -> Path:
    folder = Path(place)
    try:
        folder.exists()
    except PermissionError:
        fix = f"set HOME, or {variable}, to a folder of your own"
        raise SurroundingsError(f"this user may not look into {folder}", fix) from None
    return folder


def config_dir() -> Path:
    return _user_folder("ENVLOCK_CONFIG_DIR", "XDG_CONFIG_HOME", ".config")


def cache_dir() -> Path:
    return _user_folder("ENVLOCK_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


def data_dir() -> Path:
    return _user_folder("ENVLOCK_DATA_DIR", "XDG_DATA_HOME", ".local/share")


def load_settings(**flags: object) -> Settings:
    """Return the settings in force. A flag that is None was not given."""
    values = {**_from_file(config_dir() / "config.toml")._asdict(), **_from_environment()}
    settings = Settings(**{**values, **{key: value for key, value in flags.items() if value is not None}})
    if not 0 < settings.timeout <= 86400:
        raise InputError(
            f"{settings.timeout:g} is not a time to wait", "give 1 to 86400 seconds", key="timeout"
        )
    if not 0 <= settings.retries <= 100:
        raise InputError(f"{settings.retries} is not a number of retries", "give 0 to 100", key="retries")
    if settings.ca_bundle and not Path(settings.ca_bundle).is_file():
        raise InputError("no such file", "name a PEM file", file=settings.ca_bundle, key="ca_bundle")
    return settings


def _from_file(path: Path) -> Settings:
    if not path.exists():
        return Settings()

    try:
        return decode(Settings, tomllib.loads(read_bytes(path, 2**20).decode("utf-8-sig")))
    except Invalid as problem:
        raise InputError(problem.message, problem.fix, file=str(path), key=problem.key) from None
    except ValueError as problem:
        raise InputError(f"not valid TOML: {problem}", file=str(path)) from None


def _from_environment() -> dict[str, object]:
    values: dict[str, object] = {}
    for key in fields_of(Settings):
        variable = f"ENVLOCK_{key.upper()}"
        if text := os.environ.get(variable):
            default = Settings._field_defaults[key]
            try:
                values[key] = tuple(text.split()) if default == () else type(default or "")(text)
            except ValueError:
                raise InputError(f"{text!r} is not a number", key=variable) from None
    return values
