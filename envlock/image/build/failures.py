"""From a failed build's log to its cause: the lock, the surroundings or a step."""

import re
from collections.abc import Sequence

from envlock.containers.engine import Engine
from envlock.model.errors import EnvlockError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.system.process import execute

_ENGINE_FAULT = (
    r"no space left on device|cannot connect to the docker daemon|error during connect|exec format error"
    r"|rpc error: code = (?:unavailable|canceled)|network bridge not found|failed to dial grpc"
)
_INDEX_FAULT = r"failed to (?:fetch|download)|request failed after|could not be queried|lack of valid auth"
_IN_INSTALL = r"(?:executor failed|failed to solve|building at STEP).*install\.py from"


def failure_of(engine: Engine, log: Sequence[str]) -> EnvlockError:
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
    if re.search(_IN_INSTALL, text) and (fault := _first(lines, _INDEX_FAULT)):
        fix = "check the index settings and credentials; an index on this machine needs --network host"
        return SurroundingsError(f"the build could not get a package: {fault}", fix)
    if not _answers(engine):
        return SurroundingsError(
            f"{engine.kind} stopped answering during the build", "start it, and build again"
        )
    cause = _first(lines, r"\berror:|\w+Error: |not found$|\bfatal\s*:") or "".join(lines[-1:])
    return Refusal(error("build-failed", "image", f"the build failed: {cause[:400]}", "see the build's log"))


def _first(lines: Sequence[str], pattern: str) -> str | None:
    return next((line for line in lines if re.search(pattern, line, re.IGNORECASE)), None)


def _answers(engine: Engine) -> bool:
    return execute([engine.command, "version"], timeout=engine.timeout).code == 0
