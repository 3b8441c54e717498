"""Finding the catalog's symptoms in a log."""

from collections import deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

from envlock.explain.clues import Clues, error_numbers
from envlock.explain.guesses import guesses
from envlock.explain.python_faults import PythonFault, python_fault
from envlock.explain.text import Passage, find_wording, passages
from envlock.model.errors import InputError, suggest
from envlock.model.facts import Facts
from envlock.model.tables.errors import ErrorWording, Strength, Symptom

_NEARBY = 30  # lines


class Sighting(NamedTuple):
    """The first place where a symptom shows. It has a `fault` if it is an exception of a known kind."""

    symptom: Symptom
    line: int
    text: str
    fault: PythonFault | None = None


def read_log(
    chunks: Iterable[str], facts: Facts, own_modules: Collection[str] = ()
) -> tuple[list[Sighting], Clues]:
    """Return the symptoms in the log's order, and what it says of the machine.

    `own_modules` are the team's top-level modules, for which no package is blamed.
    """
    symptoms = {row.name: row for row in facts.table(Symptom)}
    wordings = [(_named(row.symptom, symptoms), row.wording) for row in facts.table(ErrorWording)]
    numbers = {symptom.number: symptom for symptom in symptoms.values() if symptom.number}
    seen: dict[str, Sighting] = {}
    clues = Clues()
    # The last passage may be a short one, so the final exception is looked for in the one before it too.
    ending = deque([Passage("", 1)], maxlen=2)
    for passage in passages(chunks):
        ending.append(passage)
        clues.read(passage)
        spans = [
            (span, symptom)
            for symptom, wording in wordings
            if symptom.name not in seen and (span := find_wording(wording, passage))
        ]
        spans += [((start, end), numbers[n]) for n, start, end in error_numbers(passage) if n in numbers]
        for span, symptom in sorted(spans):
            if symptom.name not in seen:
                seen[symptom.name] = _sighting(symptom, passage, *span)

    if seen:
        sightings = [each for each in seen.values() if each.symptom.causes and not _silenced(each, seen)]
    else:
        found = guesses(ending[-1], facts)
        sightings = [Sighting(_unnamed("guess", causes), at, text) for causes, at, text in found]

    faults = (python_fault(passage, own_modules, facts) for passage in reversed(ending))
    fault = next(filter(None, faults), None)
    # The catalog knows more of a message that it has a wording for.
    if fault and not any(0 <= each.line - fault.line <= _NEARBY for each in seen.values()):
        sightings.append(Sighting(_unnamed("failure", (fault.code,)), fault.line, fault.text, fault))
    return sightings, clues


def _unnamed(strength: Strength, causes: tuple[str, ...]) -> Symptom:
    return Symptom(name="", strength=strength, causes=causes, overrides=(), number="")


def _silenced(sighting: Sighting, seen: dict[str, Sighting]) -> bool:
    return any(
        sighting.symptom.name in other.symptom.overrides and abs(other.line - sighting.line) <= _NEARBY
        for other in seen.values()
    )


def _sighting(symptom: Symptom, passage: Passage, start: int, end: int) -> Sighting:
    return Sighting(symptom, passage.line_at(start), passage.quote(start, end))


def _named(name: str, symptoms: dict[str, Symptom]) -> Symptom:
    if name not in symptoms:
        raise InputError(f"there is no symptom {name!r}", suggest(name, symptoms), file="error_wordings.csv")
    return symptoms[name]
