"""`[python]` and `[torch]`."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.versions import Dotted, parse_python, parse_suffix

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_CLAUSE = r"(?:[<>!=]=|[<>])[0-9]+(?:\.[0-9]+)*"


def requirement_name(requirement: str) -> str:
    """The name in a requirement that `parse_requirement` returned."""
    return re.split(r"[^a-z0-9-]", requirement, maxsplit=1)[0]


def parse_requirement(text: str) -> str:
    """A PEP 508 requirement by name, in one spelling. Options, paths and URLs are refused."""
    # The common forms are read here because importing packaging's parser is a third of a `check`.
    if plain := re.fullmatch(rf"({_NAME})({_CLAUSE})?", text):
        return canonical_name(plain[1]) + (plain[2] or "")

    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text) if text.isprintable() else None
    except InvalidRequirement:
        requirement = None
    if requirement is None or re.search(r"\s-|\\|#|\$", text):
        raise InputError(f"{text!r} is not a requirement", 'write one package an item, such as "numpy>=2"')
    if requirement.url:
        raise InputError(
            f"{requirement.name} is given by URL, and a lock holds no URLs",
            "serve the wheel from an index or a wheelhouse, or list its source under build.extensions",
        )
    requirement.name = canonical_name(requirement.name)
    return str(requirement)


def parse_torch_version(text: str) -> str:
    """A specifier, with a suffix after `+` where one was given. A bare 2.8 means 2.8.*."""
    wanted, plus, local = re.sub(r"\s+", "", text.lower()).removeprefix("torch").partition("+")
    suffix = f"+{parse_suffix(local)}" if plus else ""
    if re.fullmatch(r"v?[0-9]+(?:\.[0-9]+)*(?:\.\*)?", wanted):
        wanted = wanted.removeprefix("v")
        return f"=={wanted}{'.*' if wanted.count('.') < 2 and '*' not in wanted else ''}{suffix}"
    if re.fullmatch(_CLAUSE, wanted):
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
        Key("Defaults to the base's own, else to 3.12 or the nearest that torch has.", parse_python),
    ] = None
    packages: Annotated[tuple[str, ...], Key("Requirements, as pip reads them.", parse_requirement)] = ()


class TorchSpec(NamedTuple):
    version: Annotated[str, Key('A specifier, "2.8.0" or "2.8.0+cu128".', parse_torch_version)] = ""
    suffix: Annotated[str | None, Key('Such as "cu126".', parse_suffix)] = None
    source: Annotated[Literal["any", "pypi"], Key("pypi: only the builds that PyPI serves.")] = "any"
