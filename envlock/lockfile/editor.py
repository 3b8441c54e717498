"""Editing the top of the file so that it says something else, with its comments and layout kept."""

import re
from bisect import bisect
from collections.abc import Collection, MutableMapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from envlock.lockfile.document import Document, parse_document
from envlock.lockfile.entries import is_update_of, updated
from envlock.lockfile.positions import replace_table
from envlock.model.codec import encode
from envlock.model.errors import InputError
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.spec.pools import Pool
from envlock.model.spec.python import TorchSpec, parse_package

Table = MutableMapping[str, Any]
_SECTIONS = ("image", "python", "torch", "build", "policy", "capabilities")


def with_spec(document: Document, spec: Spec) -> Document:
    """Return the file with its pools and the tables that the solver reads changed to `spec`'s, and
    no lock.
    """
    text = replace_table(document.text, "lock", "")
    if document.spec.pools != spec.pools:
        text = re.sub(r"(?im)^(\ufeff?[ \t]*)\[[ \t]*(pools)[ \t]*\]", r"\1[[\2]]", text)
    newline = "\r\n" if "\r\n" in text else "\n"
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    try:
        top = tomlkit.parse(text.removeprefix(mark).replace(newline, "\n").rstrip("\n") + "\n")
        _edit_pools(top, document.spec.pools, spec.pools)
        for name in _SECTIONS:
            _edit_section(top, name, getattr(document.spec, name), getattr(spec, name))
        edited = parse_document(
            mark + tomlkit.dumps(top).replace("\n", newline), document.name, lambda _: document.parent
        )
    except (InputError, ValueError, LookupError, TypeError, tomlkit.exceptions.TOMLKitError):
        edited = document

    if edited.spec != spec or edited.lock:
        fix = "make the step's change by hand, and run `envlock solve`"
        raise InputError("its layout is one that envlock cannot edit safely", fix, file=document.name)
    return edited


def _spelling(table: Table, key: str) -> str:
    return next((each for each in table if each.lower().replace("-", "_") == key), key)


def _edit_keys(table: Table, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key in {**old, **new}:
        typed = _spelling(table, key)
        value = new.get(key)
        if value is None:
            table.pop(typed, None)
        elif value != old.get(key) and not _edit_list(table.get(typed), old.get(key), value):
            table[typed] = value


def _edit_list(typed: object, old: object, new: object) -> bool:
    """Change a list an item at a time where that gives the same, so that its comments stay."""
    if not (isinstance(typed, list) and isinstance(old, list) and isinstance(new, list)):
        return False
    staying = [item for item in old if item in new]
    if len(typed) != len(old) or new[: len(staying)] != staying:
        return False
    for place in reversed(range(len(old))):
        if old[place] not in new:
            del typed[place]
    typed.extend(new[len(staying) :])
    return True


def _edit_section(top: Table, name: str, old: Any, new: Any) -> None:
    if old == new:
        return
    key = _spelling(top, name)
    if old is False or new is False:
        top.pop(key, None)
    if new is False:
        top[key] = False
        return

    table = top.setdefault(key, tomlkit.table())
    before, after = (encode(value, defaults=False) or {} for value in (old, new))
    if isinstance(new, TorchSpec):
        # The version may hold the suffix, so neither is left as it is typed.
        before = {**before, "version": None, "suffix": None}
        after = _torch_keys(new, table, after)
    _edit_keys(table, before, after)


def _torch_keys(wish: TorchSpec, table: Table, keys: dict[str, Any]) -> dict[str, Any]:
    """Return an exact version as people write it: 2.11.0+cu130, unless the file has a key for the suffix."""
    exact = wish.version.removeprefix("==")
    if exact.count(".") != 2 or not exact.replace(".", "").isdigit():
        return keys
    if wish.suffix and _spelling(table, "suffix") not in table:
        return {**keys, "version": f"{exact}+{wish.suffix}", "suffix": None}
    return {**keys, "version": exact}


def _edit_pools(top: Table, old: Sequence[Pool], new: Sequence[Pool]) -> None:
    """Edit the file's pools in place.

    `new` has the pools that stay in their old order, perhaps renamed, and then those that are added.
    """
    if old == new:
        return
    tables = top[_spelling(top, "pools")]
    spaced = isinstance(tables, AoT) and tables[-1].as_string().endswith("\n\n")
    before, after = ({pool.name for pool in pools} for pools in (old, new))
    place = 0
    for pool in old:
        now = new[place] if place < len(new) else None
        renamed = now and now.gpus == pool.gpus and pool.name not in after and now.name not in before
        if now and (renamed or now.name == pool.name):
            _edit_pool(tables[place], pool, now, place)
            place += 1
        else:
            del tables[place]

    for pool in new[place:]:
        table = tomlkit.table() if isinstance(tables, AoT) else tomlkit.inline_table()
        table.update({"name": pool.name, **encode(pool, defaults=False)})
        if spaced:
            table.add(tomlkit.nl())
        tables.append(table)


def _edit_pool(table: Table, old: Pool, new: Pool, place: int) -> None:
    """Edit one pool in place.

    A pool with no name of its own is named after its place, which may have changed.
    """
    before = encode(old, defaults=False)
    if _spelling(table, "name") not in table:
        before["name"] = f"pool{place + 1}"
    _edit_keys(table, before, encode(new, defaults=False))


def with_packages(document: Document, added: Sequence[str], removed: Collection[str]) -> Document:
    """Return the file with `python.packages` edited. A package that is there already is updated in place.

    The list gets a line for each package and, if it is in order, stays so. Two branches then seldom conflict.
    """
    top = _parsed_top(document)
    items = _list_in(top, "python", "packages")

    def entries() -> list[str]:
        return [parse_package(str(item).strip()) for item in items]

    for place, entry in reversed(list(enumerate(entries()))):
        if requirement_name(entry) in removed:
            del items[place]

    for text in added:
        same = [(place, entry) for place, entry in enumerate(entries()) if is_update_of(entry, text)]
        for place, entry in same:
            if updated(entry, text) != entry:
                items[place] = updated(entry, text)
        if not same:
            names = list(map(requirement_name, entries()))
            in_order = names == sorted(names)
            items.insert(bisect(names, requirement_name(text)) if in_order else len(names), text)

    return _with_top(document, top)


def with_commented_items(document: Document, added: Sequence[tuple[str, str, str]]) -> Document:
    """Return the file with more items in its lists, each given as a key, the item and a comment.

    A key is written as `python.constraints`. The lock stays, though it is stale now.
    """
    top = _parsed_top(document)
    for path, item, comment in added:
        name, key = path.split(".")
        table = top.get(_spelling(top, name), {})
        is_new = _spelling(table, key) not in table
        items = _list_in(top, name, key)
        if is_new and key == "constraints":
            # The new list hides the one that the file inherits.
            items.extend(getattr(getattr(document.spec, name), key))

        if isinstance(top[_spelling(top, name)], InlineTable):
            items.append(item)
        else:
            items.multiline(True)
            items.add_line(item, comment=comment)
    return _with_top(document, top)


def _parsed_top(document: Document) -> tomlkit.TOMLDocument:
    """Return all of the file but its lock, with plain line endings."""
    text = replace_table(document.text, "lock", "").removeprefix("\ufeff").replace("\r\n", "\n")
    return tomlkit.parse(text.rstrip("\n") + "\n")


def _list_in(top: Table, name: str, key: str) -> Array:
    """Return one of the file's lists, with a line for each item. It is made if the file lacks it."""
    table = top.setdefault(_spelling(top, name), tomlkit.table())
    key = _spelling(table, key)
    if not isinstance(table.get(key), Array):
        table[key] = [table[key]] if key in table else []

    items: Array = table[key]
    if "\n" not in items.as_string() and not isinstance(table, InlineTable):
        items.multiline(True)
    return items


def _with_top(document: Document, top: tomlkit.TOMLDocument) -> Document:
    """Return the file with another top, and with its lock, its line endings and its byte order mark."""
    newline = "\r\n" if "\r\n" in document.text else "\n"
    mark = "\ufeff" if document.text.startswith("\ufeff") else ""
    text = mark + tomlkit.dumps(top).replace("\n", newline)
    edited = parse_document(text, document.name, lambda _: document.parent)
    return edited.with_lock(document.lock, reseal=False) if document.lock else edited
