"""From uv's report of a failure to envlock's error."""

import re
from collections.abc import Iterable

from envlock.model.errors import EnvlockError, InputError
from envlock.model.secrets import redact
from envlock.packages.index.client import Indexes, IndexUnreachable
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.resolution import Unresolvable


def bare_url(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/").lower()


def failure_in(log: str, indexes: Indexes, unreadable: Iterable[str]) -> EnvlockError:
    """Return the error that uv's log stands for.

    `unreadable` are the reasons for which releases were kept from uv.
    """
    text = re.sub(r"(?m)^warning: .*\n", "", redact(log))
    causes, _, hints = text.partition("hint:")
    parts = [" ".join(part.split()) for part in re.split(r"(?m)^\s*(?:error|cause):", causes) if part.strip()]
    denied = re.search(r"An index URL \((\S+)\).*?\b(40[13])\b", " ".join(hints.split()))
    if denied:
        cause = f"{denied[1]}: HTTP {denied[2]}, credentials are needed or wrong"
        return IndexUnreachable(_index_in(cause, indexes), cause, int(denied[2]))
    if "No solution found" not in causes or re.search("invalid package format|invalid metadata", causes):
        cause = ": ".join(dict.fromkeys(parts[:1] + parts[-1:]))[:600] or "uv failed and did not say why"
        if indexes.wheelhouse is not None:
            return InputError(cause, "replace that wheel", file=indexes.settings.wheelhouse)
        return IndexUnreachable(_index_in(text, indexes), cause)
    if indexes.wheelhouse is None and "network was disabled" in hints:
        return IndexUnreachable(PYPI, "uv is offline (UV_OFFLINE), and its cache lacks a package")

    cause = re.sub(r"\{[^}]*\}", "", " ".join(parts[1:]))
    if indexes.wheelhouse is not None:
        for name in re.findall(r"(?:depends? on|you require) ([\w.-]+)", cause):
            if not indexes.files(name):
                return Unresolvable(f"the wheelhouse has no {name}, which the set needs", missing=name)

    where = "the wheelhouse" if indexes.wheelhouse is not None else "the index"
    missing = re.search(r"([\w.-]+) was not found in the", cause)
    cause = re.sub(r"the (?:package registry|cache|provided package locations)", where, cause)
    source_only = re.findall(r"Wheels are required for `([\w.-]+)`", hints)
    return Unresolvable(
        "; ".join([*unreadable, _shortened(cause)]), source_only, missing[1] if missing else None
    )


def _shortened(proof: str, limit: int = 900) -> str:
    """Cut the middle out of a long explanation.

    uv's proof can run to pages; its start and its conclusion say what clashes.
    """
    return proof if len(proof) <= limit else f"{proof[: limit // 2]} [...] {proof[-limit // 2 :]}"


def _index_in(text: str, indexes: Indexes) -> str:
    known = dict(indexes.extras)
    if indexes.suffix and f"/{indexes.suffix}/" in text:
        return PYTORCH
    return next((name for name, url in known.items() if bare_url(url) in bare_url(text)), PYPI)
