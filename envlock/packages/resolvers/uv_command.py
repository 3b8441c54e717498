"""Running `uv pip compile`, for the target and the indexes that envlock names and no others."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from envlock.model.errors import SurroundingsError
from envlock.system.settings import Settings

Finished = subprocess.CompletedProcess[str]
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


def compile_with_uv(
    arguments: Sequence[str],
    folder: Path,
    settings: Settings,
    variables: Mapping[str, str] | None = None,
    *,
    configured: bool = False,
) -> Finished:
    """With `configured`, the user's uv.toml and variables apply."""
    from uv import find_uv_bin

    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "RUST_LOG" and (configured or name in _KEPT or not name.startswith("UV_"))
    }
    seconds = str(max(1, round(settings.timeout)))
    environment |= {"UV_HTTP_TIMEOUT": seconds, "UV_HTTP_RETRIES": str(settings.retries), "UV_NO_WRAP": "1"}
    environment |= {"UV_HTTP_CONNECT_TIMEOUT": str(min(10, int(seconds))), **(variables or {})}
    if settings.certificates:
        environment["SSL_CERT_FILE"] = str(Path(settings.certificates).resolve())
    command = [find_uv_bin(), "pip", "compile", "--python", sys.executable, "--no-python-downloads"]
    command += ["--no-header", "--no-progress", "--color=never", *([] if configured else ["--no-config"])]
    return run_resolver("uv", [*command, *arguments], folder, environment, settings)


def run_resolver(
    name: str, command: Sequence[str], folder: Path, environment: Mapping[str, str], settings: Settings
) -> Finished:
    limit = 60 + 20 * settings.timeout
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        raise SurroundingsError(
            f"{name} did not finish in {limit:.0f} s", "check the index, or raise ENVLOCK_TIMEOUT"
        ) from None
    except OSError as problem:
        raise SurroundingsError(f"cannot run {name}: {problem.strerror}", "reinstall envlock") from None
