"""NVIDIA_REQUIRE_CUDA, evaluated as libnvidia-container does."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from envlock.model.archs import Arch
from envlock.model.versions import Dotted

_CONDITION = re.compile(r"([^<>=!]*)(<=|>=|!=|<|>|=)(.*)")
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class MalformedGate(ValueError):
    """A condition that the toolkit reached and could not read. It then starts no container."""


class GateHost(NamedTuple):
    """What the conditions ask about. With no GPU selected, `arch` and `brand` hold."""

    cuda: Dotted
    driver: Dotted
    arch: Arch | None = None
    brand: str | None = None


def admits(expression: str, host: GateHost) -> bool:
    """Say whether a host meets an NVIDIA_REQUIRE_CUDA expression.

    Spaces separate alternatives, commas join conditions, and both stop as soon as they are decided.
    """
    alternatives = [piece for piece in expression.split(" ") if piece]
    return not alternatives or any(
        all(_holds(condition, host) for condition in alternative.split(",") if condition)
        for alternative in alternatives
    )


def _holds(condition: str, host: GateHost) -> bool:
    key, compare, wanted = _parsed(condition)
    if key == "brand":
        return host.brand is None or compare(host.brand, wanted)
    actual = {"cuda": host.cuda, "driver": host.driver, "arch": host.arch and host.arch[:2]}[key]
    return actual is None or compare(_trimmed(actual), wanted)


@lru_cache(maxsize=1024)
def _parsed(condition: str) -> tuple[str, Callable[[Any, Any], bool], object]:
    """Return what a condition asks about, how it compares, and with what."""
    parts = _CONDITION.fullmatch(condition)
    if not parts or not parts[3]:
        raise MalformedGate(condition)
    key = parts[1].lower()
    sign = parts[2]
    value = parts[3]
    if key == "brand" and sign in ("=", "!="):
        return key, _OPERATORS[sign], value.lower()
    if key not in ("cuda", "driver", "arch") or not re.fullmatch(r"[0-9]{1,9}(?:\.[0-9]{1,9})*", value):
        raise MalformedGate(condition)
    return key, _OPERATORS[sign], _trimmed(tuple(map(int, value.split("."))))


def _trimmed(version: tuple[int, ...]) -> tuple[int, ...]:
    while version and version[-1] == 0:
        version = version[:-1]
    return version
