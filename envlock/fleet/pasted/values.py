"""Recognising single values in text that may hold anything."""

import re

from envlock.model.errors import InputError
from envlock.model.hardware import Platform, parse_platform
from envlock.model.versions import Dotted

_GPU_NAME = re.compile(
    r"(?:NVIDIA|Tesla|GeForce|Quadro|GRID|TITAN|NVS|Jetson|Orin|Graphics Device|AMD|Radeon|[RG]TX"
    r"|G?[ABHKLMPTV]\d{1,4}[A-Z]?)\b[\w ().+/:-]{0,70}",
    re.IGNORECASE,
)
_PROSE = re.compile(r"\b(?:is|has|not|which|cuda|driver|version|error|smi|toolkit)\b|:\s", re.IGNORECASE)


def is_gpu_name(text: str) -> bool:
    """Say whether text is shaped like a product's name, and not like a sentence that starts with one."""
    return bool(_GPU_NAME.fullmatch(text)) and not _PROSE.search(text) and text.lower() != "nvidia"


def version_in(text: str) -> Dotted | None:
    """Return the dotted version that the text starts with."""
    found = re.match(r"\d{1,4}(?:\.\d{1,6}){1,3}(?!\d)", text, re.ASCII)
    return Dotted(found[0]) if found else None


def driver_in(text: str) -> Dotted | None:
    found = re.match(r"[1-9]\d{2}(?:\.\d{1,3}){0,2}(?!\.?\d)", text, re.ASCII)
    return Dotted(found[0]) if found else None


def cuda_of_number(number: int) -> Dotted:
    """Return 12.9 for 12090, as CUDA's own calls return it."""
    return Dotted(f"{number // 1000}.{number % 1000 // 10}")


def platform_of(machine: str) -> Platform | None:
    try:
        return parse_platform(machine)
    except InputError:
        return None


def whole_number(text: str) -> int | None:
    """Return 81559 for `81559 MiB`; None for `N/A`."""
    found = re.fullmatch(r"(\d{1,9})(?:\.0+)? ?(?:MiB)?", text.strip(), re.ASCII)
    return int(found[1]) if found else None


def one_line(text: str) -> str:
    """Return others' text, made safe to show and to put in a comment."""
    return " ".join(text.split()) if text.isprintable() else one_line(_spaced(text))


def _spaced(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
