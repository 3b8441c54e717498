"""What kind of thing broke, from the output of a Python program that failed."""

import re
from typing import Literal, NamedTuple

from envlock.explain.tracebacks import Traceback, last_traceback

Kind = Literal[
    "missing-name",
    "missing-module",
    "numpy",
    "protobuf",
    "missing-library",
    "missing-program",
    "missing-file",
    "network",
    "no-gpu",
    "out-of-memory",
    "syntax",
    "usage",
    "other",
]


class Breakage(NamedTuple):
    """`module` is the one that is absent, lacks `name` or is at fault.

    For a missing library, program or file, `name` is what is missing.
    """

    kind: Kind
    module: str | None = None
    name: str | None = None
    traceback: Traceback | None = None


class _Sign(NamedTuple):
    kind: Kind
    pattern: str
    module: str | None = None


# The first that matches the exception decides.
_IN_AN_EXCEPTION = (
    _Sign("no-gpu", r"libcuda\.so|libnvidia-ml|no NVIDIA driver|No CUDA GPUs|no CUDA-capable device"),
    _Sign("no-gpu", r"torch\.cuda\.is_available\(\) is False|0 active drivers"),
    _Sign("out-of-memory", r"^MemoryError|OutOfMemoryError|CUDA out of memory"),
    _Sign("missing-library", r"(?P<name>lib[\w+.-]+\.so[\d.]*): cannot open shared object file"),
    _Sign(
        "numpy", r"numpy\.[\w.]+ size changed|numpy\.[\w.]+ failed to import|_ARRAY_API not found", "numpy"
    ),
    _Sign("numpy", r"Numpy is not available|compiled using NumPy 1|was removed in (?:the )?NumPy", "numpy"),
    _Sign("protobuf", r"Descriptors can ?not be created directly|Protobuf Gencode", "google.protobuf"),
    _Sign("missing-name", r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"),
    _Sign("missing-name", r"^AttributeError: module '(?P<module>[\w.]+)' has no attribute '?(?P<name>\w+)"),
    _Sign("missing-module", r"No module named '(?P<module>[\w.]+)'"),
    _Sign("missing-program", r"^\w+: (?P<name>ffmpeg|ffprobe) (?:was not found|is not installed|not found)"),
    _Sign("missing-file", r"^FileNotFoundError: .*No such file or directory: '(?P<name>[^']+)'"),
    _Sign("network", r"failure in name resolution|Name or service not known|Network is unreachable"),
    _Sign(
        "network",
        r"NameResolutionError|couldn't connect to 'http|LocalEntryNotFoundError|OfflineModeIsEnabled",
    ),
    _Sign("missing-file", r"^FileNotFoundError"),
)
# These are looked for in the last lines of a program that printed no traceback.
_IN_PLAIN_OUTPUT = (
    _Sign("missing-library", r"(?P<name>lib[\w+.-]+\.so[\d.]*): cannot open shared object file"),
    _Sign("missing-program", r"(?m)(?P<name>[\w+.-]+): (?:command )?not found$"),
    _Sign("missing-module", r"(?m)python[\d.]*: No module named (?P<module>[\w.]+)$"),
    _Sign("missing-file", r"can't open file '(?P<name>[^']+)'"),
    _Sign("network", r"Could not resolve host|failure in name resolution|Network is unreachable"),
    _Sign("usage", r"(?m)^\S+: error: (?:the following arguments are required|unrecognized arguments)"),
)
_LAST_LINES = 5


def breakage_in(output: str) -> Breakage:
    """Return the kind of failure that ended a program. It is `other` if nothing tells."""
    last = last_traceback(output)
    if last is None:
        # Any traceback here only says that a child process failed, and the child's words come before it.
        plain = output.partition("Traceback (most recent call last)")[0]
        ending = "\n".join(plain.strip().splitlines()[-_LAST_LINES:])
        return _first_match(_IN_PLAIN_OUTPUT, ending)

    # Libraries that import lazily wrap the real error in one of their own.
    root = last.root
    found = _first_match(_IN_AN_EXCEPTION, f"{root.type}: {root.message}\n{root.more}")
    if found.kind == "other":
        found = _first_match(_IN_AN_EXCEPTION, f"{last.type}: {last.message}")

    if found.kind == "missing-file" and found.name and _was_starting_a_program(root):
        found = found._replace(kind="missing-program")
    if root.type in ("SyntaxError", "IndentationError", "TabError"):
        found = Breakage("syntax")
    return found._replace(traceback=root)


def _first_match(signs: tuple[_Sign, ...], text: str) -> Breakage:
    for sign in signs:
        if found := re.search(sign.pattern, text):
            parts = found.groupdict()
            return Breakage(sign.kind, parts.get("module") or sign.module, parts.get("name"))
    return Breakage("other")


def _was_starting_a_program(traceback: Traceback) -> bool:
    return bool(traceback.frames) and traceback.frames[-1].function == "_execute_child"
