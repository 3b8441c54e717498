"""`env.lock.toml` as a whole: its text, what it says, and the text with a new lock."""

import re
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

from envlock.lockfile.inherit import inherited
from envlock.lockfile.positions import line_of, replace_table
from envlock.lockfile.writer import toml_table
from envlock.model.codec import Invalid, KeyPath, UnknownKey, Unquoted, decode, dotted_path, encode
from envlock.model.errors import InputError
from envlock.model.identity import seal_of
from envlock.model.lock import Lock
from envlock.model.spec import FORMAT, Spec

MAX_BYTES = 8 * 2**20
MAX_NESTING = 32
_PASTED = {
    "[\u201c\u201d\u2018\u2019]": 'use straight quotes (")',
    "[\u00a0\u200b\u202f]": "the line holds a no-break or zero-width space: type it again",
    "^```": "remove the Markdown fence",
    "\r.": "the lines end in CR alone: save the file with LF or CRLF",
}


class MergeConflict(InputError):
    """The file holds the markers that git leaves."""


class Document(NamedTuple):
    """`name` is how messages refer to the file. `parent` is the `Document` that it extends, if any."""

    name: str
    text: str
    spec: Spec
    lock: Lock | None
    parent: Any = None

    def where(self, *path: str | int) -> str:
        """Return where a key stands, as in `env.lock.toml:5`."""
        line = line_of(self.text, path)
        return f"{self.name}:{line}" if line else self.name

    def invalid(self, path: KeyPath, message: str, fix: str | None = None) -> InputError:
        return InputError(message, fix, file=self.name, line=line_of(self.text, path), key=dotted_path(path))

    def with_lock(self, lock: Lock, *, reseal: bool = True) -> "Document":
        """Return the file with this lock. One that has a seal is sealed again."""
        if lock.seal and reseal:
            lock = lock._replace(seal=seal_of(lock))
        if lock == self.lock:
            return self
        data = encode(lock._replace(packages=dict(sorted(lock.packages.items()))), defaults=False)
        table = toml_table("lock", data, "written by `envlock solve`")
        return self._replace(text=replace_table(self.text, "lock", table), lock=lock)


ReadParent = Callable[[str], Document]


def parse_document(text: str, name: str = "env.lock.toml", read_parent: ReadParent | None = None) -> Document:
    """Read the file's text, or raise `InputError` with the line and key at fault."""
    data = _load(text, name)
    try:
        _check_format(data.get("format", FORMAT))
        lock = data.pop("lock", None)
        spec = decode(Spec, _with_pools(data))
        parent = None
        if spec.extends:
            parent = _parent(spec.extends, read_parent)
            spec = inherited(spec, data, parent.spec)
        return Document(
            name=name,
            text=text,
            spec=_complete(spec),
            lock=decode(Lock, lock, ("lock",)) if lock else None,
            parent=parent,
        )
    except Invalid as problem:
        line = line_of(text, problem.path) or 1
        raise InputError(problem.message, _advice(problem), file=name, line=line, key=problem.key) from None


def _parent(path: str, read_parent: ReadParent | None) -> Document:
    try:
        if read_parent is None:
            raise InputError("the file that it extends is not at hand")
        return read_parent(path)
    except InputError as problem:
        raise Invalid(("extends",), str(problem), problem.fix) from None


def _load(text: str, name: str) -> dict[str, Any]:
    def refuse(message: str, fix: str, offset: int) -> InputError:
        return InputError(message, fix, file=name, line=text.count("\n", 0, offset) + 1)

    deep_key = (
        rf"""(?m)(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MAX_NESTING}}}"""
    )
    too_deep = f"tables or lists nest more than {MAX_NESTING} deep", "check that this is an envlock file"
    dotted = any(line.count(".") >= MAX_NESTING for line in text.split("\n"))
    if dotted and (found := re.search(deep_key, text)):
        raise refuse(*too_deep, found.start())

    try:
        return tomllib.loads(text.removeprefix("\ufeff"), parse_float=Unquoted)
    except RecursionError:
        raise refuse(*too_deep, 0) from None
    except ValueError as problem:
        if found := re.search(r"(?m)^(?:<{7}|>{7})(?: |\r?$)", text):
            fix = "finish the merge; `envlock solve` settles the conflicts that are in [lock]"
            line = text.count("\n", 0, found.start()) + 1
            raise MergeConflict("the file holds merge conflict markers", fix, file=name, line=line) from None
        raise _syntax_error(str(problem), text, name) from None


def _syntax_error(problem: str, text: str, name: str) -> InputError:
    lines = text.split("\n")
    place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", problem)
    number = int(place[1]) if place and place[1] else len(text.rstrip().split("\n"))
    line = lines[number - 1].strip()
    pair = re.match(r"([\w.-]+)\s*[=:]\s*(.*?)\s*(?:#.*)?$", line[:500])
    fix = "check the quotes and brackets on this line and the one before"
    if pasted := next((mend for sign, mend in _PASTED.items() if re.search(sign, lines[number - 1])), None):
        fix = pasted
    elif "overwrite" in problem or "twice" in problem:
        fix = "give each key and table once; several pools each start with [[pools]]"
    elif pair and re.fullmatch(r"[\w.+<>=!~/:; -]+", pair[2]):
        fix = f'put the value in quotes: {pair[1]} = "{pair[2]}"'
    message = f"not valid TOML: {problem[: place.start()] if place else problem}"
    return InputError(message, fix, file=name, line=number, key=pair[1] if pair else None)


def _check_format(version: object) -> None:
    if type(version) is int and version > FORMAT:
        message = f"format {version} is newer than this envlock, which reads format {FORMAT}"
        raise Invalid(("format",), message, "upgrade envlock")
    if type(version) is not int or version < 1:
        raise Invalid(("format",), f"{version!r} is not a format version", f"write format = {FORMAT}")


def _with_pools(data: dict[str, Any]) -> dict[str, Any]:
    """Return the data with a list of pools.

    An absent list counts as empty, so that a misspelt `[[pool]]` is reported before the lack of pools.
    """
    return data if any(key.lower() == "pools" for key in data) else {**data, "pools": []}


def _complete(spec: Spec) -> Spec:
    """Name the unnamed pools, and make the checks that span keys."""
    if not spec.pools:
        raise Invalid(("pools",), "there is no pool", 'add [[pools]] with a line such as gpus = ["A100"]')
    pools = tuple(pool._replace(name=pool.name or f"pool{n}") for n, pool in enumerate(spec.pools, 1))
    seen = set()
    for number, pool in enumerate(pools):
        if not pool.gpus:
            raise Invalid(("pools", number, "gpus"), "the list is empty", 'name a GPU, such as "A100"')
        if pool.name in seen:
            raise Invalid(("pools", number, "name"), f"two pools are named {pool.name!r}", "rename one")
        seen.add(pool.name)

    if torch := spec.torch:
        version, _, suffix = torch.version.partition("+")
        if suffix and torch.suffix not in (None, suffix):
            message = f"{torch.suffix} contradicts torch.version, which says {suffix}"
            raise Invalid(("torch", "suffix"), message, "give the suffix in one place")
        spec = spec._replace(torch=torch._replace(version=version, suffix=suffix or torch.suffix))
    return spec._replace(pools=pools)


def _advice(problem: Invalid) -> str | None:
    """Return the fix for a bad key.

    A key that is unknown where it stands may belong elsewhere.
    """
    key = problem.path[-1] if isinstance(problem, UnknownKey) else None
    if key in Spec._fields and len(problem.path) > 1:
        return f"`{key}` is a top-level key or table: move it above the first [table]"
    homes = [
        f"[{name}]" for name, table in Spec._field_defaults.items() if key in getattr(table, "_fields", ())
    ]
    if homes and problem.path[0] != "lock":
        return f"`{key}` belongs under {' or '.join(homes)}: put that line above it"
    return problem.fix
