"""What the requirements say of torch, as a wish that the search for a stack can follow."""

import re
from typing import NamedTuple

from envlock.model.facts import Facts
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.tables.stack import TorchOnPypi
from envlock.requirements.stated import Stated


class Narrowed(NamedTuple):
    """`by` names what narrowed the file's own wish."""

    spec: Spec
    by: tuple[str, ...] = ()


def narrow_torch(spec: Spec, stated: Stated, facts: Facts) -> Narrowed:
    """Narrow the file's wish for torch by the pins among its requirements.

    Pins of torch among the packages then spare the resolver the builds that they rule out.
    """
    wish = spec.torch
    if not wish:
        return Narrowed(spec)
    overrides = [text for text in stated.overrides if requirement_name(text) == "torch"]
    asked = overrides or [
        text for text in (*stated.packages, *stated.constraints) if requirement_name(text) == "torch"
    ]

    clauses = [wish.version]
    suffix = wish.suffix
    causes = []
    for text in asked:
        specifier, _, label = text.removeprefix("torch").rpartition("]")[2].partition("+")
        if ";" not in text and "@" not in text and re.search("[<~]|==", specifier):
            clauses.append(specifier)
            suffix = suffix or (label if re.fullmatch("cu[0-9]+", label) else None)
            causes.append(f'"{text}"')

    if day := spec.python.exclude_newer:
        later = [row.torch for row in facts.table(TorchOnPypi) if row.uploaded > day]
        clauses += [f"!={version}" for version in dict.fromkeys(later)]
        causes += [f"exclude_newer = {day}"] if later else []

    version = ",".join(dict.fromkeys(filter(None, clauses)))
    return Narrowed(spec._replace(torch=wish._replace(version=version, suffix=suffix)), tuple(causes))
