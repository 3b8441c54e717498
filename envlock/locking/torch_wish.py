"""What the requirements say of torch, as a wish that the search for a stack can follow."""

import re
from typing import NamedTuple

from envlock.locking.options import SolveOptions
from envlock.model.packages import admits
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.tables.stack import TorchOnPypi
from envlock.project import Project
from envlock.project.stated import read_all_stated


class Narrowed(NamedTuple):
    """`by` names what narrowed the file's own wish."""

    spec: Spec
    by: tuple[str, ...] = ()


def narrow_torch(project: Project, options: SolveOptions) -> Narrowed:
    """Return the spec for this solve, with its wish for torch narrowed by the requirements and the date.

    This spares the resolver the builds that are ruled out anyway.
    """
    spec = options.applied_to(project.spec)
    wish = spec.torch
    if not wish:
        return Narrowed(spec)

    stated = read_all_stated(project)
    asked = _about_torch(stated.overrides) or _about_torch((*stated.packages, *stated.constraints))
    clauses = [wish.version]
    suffix = wish.suffix
    causes = []
    for text in (*_about_torch(options.constraints), *asked):
        specifier, _, label = text.removeprefix("torch").rpartition("]")[2].partition("+")
        has_ceiling = re.search("[<~]|==", specifier)
        if ";" in text or "@" in text or not has_ceiling:
            continue
        clauses.append(specifier)
        causes.append(f'"{text}"')
        if not suffix and re.fullmatch("cu[0-9]+", label):
            suffix = label

    if day := spec.python.exclude_newer:
        later = [row.torch for row in project.facts.table(TorchOnPypi) if row.uploaded > day]
        clauses += [f"!={version}" for version in later]
        if later:
            causes.append(f"exclude_newer = {day}")

    version = _joined(clauses)
    return Narrowed(spec._replace(torch=wish._replace(version=version, suffix=suffix)), tuple(causes))


def _about_torch(requirements: tuple[str, ...]) -> list[str]:
    return [text for text in requirements if requirement_name(text) == "torch"]


def _joined(clauses: list[str]) -> str:
    """Return one specifier for all the clauses.

    An exact version that they all allow stands alone, since only such a torch is looked for beyond the
    catalog.
    """
    specifier = ",".join(dict.fromkeys(filter(None, clauses)))
    for clause in clauses:
        if re.fullmatch("==[0-9.]+", clause) and admits(specifier, clause.removeprefix("==")):
            return clause
    return specifier
