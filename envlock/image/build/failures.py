"""Read a failed build's log, and name its cause: a wrong hash, the surroundings or a step."""

import re
from collections.abc import Sequence
from pathlib import Path

from envlock.containers.engine import Engine
from envlock.image.build.watch import title_of
from envlock.model.errors import EnvlockError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.system.process import execute

_ENGINE_FAULT = (
    r"no space left on device|cannot connect to the docker daemon|error during connect|exec format error"
    r"|rpc error: code = (?:unavailable|canceled)|network bridge not found|failed to dial grpc"
)
_CAUSE = r"^E: |\berror\b[: ]|\w+Error: |not found$|\bfatal\s*:"
_SHOWN = 8


def failure_of(engine: Engine, log: Sequence[str], log_file: Path, title: str | None = None) -> EnvlockError:
    """Return the error of a failed build. With a `title`, `log` is the output of that one step."""
    lines = [re.sub(r"^#\d+ (?:[\d.]+ )?\W*", "", line).strip() for line in log if line.strip()]
    text = "\n".join(lines)
    if found := re.search(r"Hash mismatch for `([^`]+)`|^(\S+): FAILED$", text, re.MULTILINE):
        message = f"{found[1] or found[2]} does not have the hash that the lock gives it"
        return Refusal(error("hash-mismatch", "python", message, "check the index or mirror that served it"))
    if fault := _first(lines, _ENGINE_FAULT):
        fixes = {
            "exec format": "build on the lock's platform, or install QEMU",
            "bridge": "use --network host",
        }
        fix = next((fix for word, fix in fixes.items() if word in fault), "check the engine, and its disk")
        return SurroundingsError(f"{engine.kind} could not finish the build: {fault}", fix)
    if fault := _first(lines, r"^Failed to download "):
        fix = "check the index settings and credentials; an index on this machine needs --network host"
        return SurroundingsError(f"the build could not get a package: {fault}", fix)
    if not _answers(engine):
        return SurroundingsError(
            f"{engine.kind} stopped answering during the build", "start it, and build again"
        )

    output = list(log)
    if title is None:
        title, output = _failed_step(log)
    message = "\n    ".join(
        [f"the build failed{f' while {title}' if title else ''}:", *_excerpt(output or lines)]
    )
    return Refusal(error("build-failed", "image", message, f"the whole log is in {log_file}"))


def _failed_step(log: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return what the step that failed was doing, and what it printed."""
    if failed := next(filter(None, (re.match(r"#\d+(?= ERROR)", line) for line in log)), None):
        own = [line.removeprefix(failed[0]).strip() for line in log if line.startswith(f"{failed[0]} ")]
        printed = [re.sub(r"^[\d.]+ ", "", line) for line in own if re.match(r"\d+\.\d+ ", line)]
        return title_of(own[0].partition("] ")[2]), printed
    starts = [number for number, line in enumerate(log) if re.search(r"^(?:\[\S+\] )?STEP \d", line)]
    if not starts:
        return None, []
    printed = [line for line in log[starts[-1] + 1 :] if "building at STEP" not in line]
    return title_of(log[starts[-1]].partition(": ")[2]), printed


def _excerpt(output: Sequence[str]) -> list[str]:
    """Return the first lines that name an error, and the last lines of the output."""
    lines = [line.strip()[:300] for line in output if line.strip()]
    causes = [line for line in lines if re.search(_CAUSE, line, re.IGNORECASE)][: _SHOWN // 2]
    return list(dict.fromkeys([*causes, *lines[len(causes) - _SHOWN :]]))


def _first(lines: Sequence[str], pattern: str) -> str | None:
    return next((line for line in lines if re.search(pattern, line, re.IGNORECASE)), None)


def _answers(engine: Engine) -> bool:
    return execute([engine.command, "version"], timeout=engine.timeout).code == 0
