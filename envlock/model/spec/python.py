"""`[python]` and `[torch]`."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import Key
from envlock.model.direct import is_direct, parse_direct
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.paths import parse_relative_path
from envlock.model.requirement import CLAUSE, NAME, parse_requirement
from envlock.model.versions import Dotted, parse_python, parse_suffix


def parse_package(text: str) -> str:
    """Return whatever pip would install, in one spelling: a requirement by name, a URL or a path."""
    return str(parse_direct(text)) if is_direct(text) and text.isprintable() else parse_requirement(text)


def parse_links(text: str) -> str:
    """Return the URL of a page that links to wheels, or the path of a folder of them."""
    if re.fullmatch(r"""https?://[^\s"'\\]+""", text):
        return text
    return f"./{parse_relative_path(text)}"


def parse_instant(text: str) -> str:
    """Return a day, or a moment in UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date", 'write a day such as "2026-12-01"') from None
    if len(text) <= len("2026-12-01"):
        return f"{moment:%Y-%m-%d}"
    return f"{moment.astimezone(UTC) if moment.tzinfo else moment:%Y-%m-%dT%H:%M:%SZ}"


def parse_extra(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise InputError(f"{text!r} is not a name", 'write one name an item, such as "dev"')
    return canonical_name(text)


def parse_index_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", text.lower()) or text.lower() in ("pypi", "pytorch"):
        fix = 'write a name such as "team", and give its URL in ENVLOCK_EXTRA_INDEXES'
        raise InputError("this is not the name of an index of your own", fix)
    return text.lower()


def parse_torch_version(text: str) -> str:
    """Read a specifier, with a suffix after `+` where one was given. A bare 2.8 means 2.8.*."""
    wanted, plus, local = re.sub(r"\s+", "", text.lower()).removeprefix("torch").partition("+")
    suffix = f"+{parse_suffix(local)}" if plus else ""
    if re.fullmatch(r"v?[0-9]+(?:\.[0-9]+)*(?:\.\*)?", wanted):
        wanted = wanted.removeprefix("v")
        return f"=={wanted}{'.*' if wanted.count('.') < 2 and '*' not in wanted else ''}{suffix}"
    if re.fullmatch(CLAUSE, wanted):
        return wanted + suffix

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return f"{SpecifierSet('' if wanted in ('*', 'latest') else wanted)}{suffix}"
    except InvalidSpecifier:
        raise InputError(
            f"{text!r} is not a torch version", 'use a form such as ">=2.6", "2.8.0" or "2.8.0+cu128"'
        ) from None


class PythonSpec(NamedTuple):
    version: Annotated[
        Dotted | None,
        Key("Defaults to the base's own, else to 3.12 or the nearest that the packages have.", parse_python),
    ] = None
    packages: Annotated[
        tuple[str, ...], Key("Whatever pip reads: names, git and wheel URLs, and paths.", parse_package)
    ] = ()
    requirements: Annotated[
        tuple[str, ...], Key("Requirements files, read at each solve.", parse_relative_path)
    ] = ()
    project: Annotated[
        str | None,
        Key("The team's own project. Its dependencies are locked, and its code is not.", parse_relative_path),
    ] = None
    extras: Annotated[tuple[str, ...], Key("The project's extras to install.", parse_extra)] = ()
    groups: Annotated[tuple[str, ...], Key("The project's dependency groups to install.", parse_extra)] = ()
    constraints: Annotated[
        tuple[str, ...], Key("Limits on packages, which hold if something requires them.", parse_requirement)
    ] = ()
    overrides: Annotated[
        tuple[str, ...], Key("Replace whatever any package requires of these.", parse_requirement)
    ] = ()
    exclude_newer: Annotated[
        str | None, Key("Ignore the files that were uploaded after this day.", parse_instant)
    ] = None
    find_links: Annotated[
        tuple[str, ...], Key("Pages or folders of prebuilt wheels, as for pip's -f.", parse_links)
    ] = ()
    indexes: Annotated[
        tuple[str, ...],
        Key("Names that the setting `extra_indexes` must have, or `solve` stops.", parse_index_name),
    ] = ()


class TorchSpec(NamedTuple):
    version: Annotated[str, Key('A specifier, "2.8.0" or "2.8.0+cu128".', parse_torch_version)] = ""
    suffix: Annotated[str | None, Key('Such as "cu126".', parse_suffix)] = None
    source: Annotated[Literal["any", "pypi"], Key("pypi: only the builds that PyPI serves.")] = "any"
