"""Running `uv pip compile`, for the target and the indexes that envlock names and no others."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from envlock.model.errors import SurroundingsError
from envlock.system.process import Ran, Variables, execute
from envlock.system.settings import Settings

# These say how to reach an index. uv's other variables would change the answer.
_KEPT = (
    "UV_CACHE_DIR",
    "UV_NO_CACHE",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "UV_INSECURE_HOST",
    "UV_KEYRING_PROVIDER",
    "UV_CREDENTIALS_DIR",
    "UV_OFFLINE",
    "UV_CONCURRENT_DOWNLOADS",
)


def uv_variables(settings: Settings, *, configured: bool = False) -> dict[str, str | None]:
    """Return the changes to uv's environment. With `configured`, the user's own variables for uv stay."""
    ignored = [name for name in os.environ if name.startswith("UV_") and name not in _KEPT]
    environment: dict[str, str | None] = {"RUST_LOG": None}
    if not configured:
        environment |= dict.fromkeys(ignored)

    seconds = str(max(1, round(settings.timeout)))
    environment |= {"UV_HTTP_TIMEOUT": seconds, "UV_HTTP_RETRIES": str(settings.retries), "UV_NO_WRAP": "1"}
    environment["UV_HTTP_CONNECT_TIMEOUT"] = str(min(10, int(seconds)))
    if settings.certificates:
        environment["SSL_CERT_FILE"] = str(Path(settings.certificates).resolve())
    return environment


def compile_with_uv(
    arguments: Sequence[str],
    folder: Path,
    settings: Settings,
    variables: Mapping[str, str] | None = None,
    *,
    configured: bool = False,
    python: str = sys.executable,
) -> Ran:
    """Run `uv pip compile`.

    With `configured`, the user's uv.toml and variables apply.
    """
    from uv import find_uv_bin

    environment = uv_variables(settings, configured=configured) | dict(variables or {})
    if "--offline" in arguments:
        # uv would read the certificates all the same, which is a seventh of such a call.
        environment |= {"SSL_CERT_FILE": None, "SSL_CERT_DIR": None}

    command = [find_uv_bin(), "pip", "compile", "--python", python, "--no-python-downloads"]
    command += [
        "--no-header",
        "--no-progress",
        "--color=never",
    ]
    if not configured and "--config-file" not in arguments:
        command.append("--no-config")

    ran = run_resolver("uv", [*command, *arguments], folder, environment, settings)

    if ran.code and (cache := re.search(r"Failed to initialize cache at `(.*)`", ran.err)):
        fix = "set HOME, or UV_CACHE_DIR and ENVLOCK_CACHE_DIR, to a folder that takes writes"
        raise SurroundingsError(f"uv cannot keep its cache in {cache[1]}", fix)
    return ran


def run_resolver(
    name: str, command: Sequence[str], folder: Path, environment: Variables, settings: Settings
) -> Ran:
    limit = 60 + 20 * settings.timeout
    ran = execute(command, cwd=folder, env=environment, timeout=limit)
    if ran.timed_out:
        fix = "check the index, or raise ENVLOCK_TIMEOUT"
        raise SurroundingsError(f"{name} did not finish in {limit:.0f} s", fix)
    return ran
