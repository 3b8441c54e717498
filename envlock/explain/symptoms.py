"""Finding the catalog's symptoms in a log."""

from collections.abc import Iterable
from typing import NamedTuple

from envlock.explain.clues import Clues, error_numbers
from envlock.explain.guesses import guesses
from envlock.explain.text import Passage, find_wording, passages
from envlock.model.errors import InputError, suggest
from envlock.model.facts import Facts
from envlock.model.tables.errors import ErrorWording, Symptom

_NEARBY = 30  # lines


class Sighting(NamedTuple):
    """The first place where a symptom shows."""

    symptom: Symptom
    line: int
    text: str


def read_log(chunks: Iterable[str], facts: Facts) -> tuple[list[Sighting], Clues]:
    """Return the symptoms in the log's order, and what it says of the machine."""
    symptoms = {row.name: row for row in facts.table(Symptom)}
    wordings = [(_named(row.symptom, symptoms), row.wording) for row in facts.table(ErrorWording)]
    numbers = {symptom.number: symptom for symptom in symptoms.values() if symptom.number}
    seen: dict[str, Sighting] = {}
    clues = Clues()
    passage = Passage("", 1)
    for passage in passages(chunks):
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

    if not seen:
        found = guesses(passage, facts)
        return [
            Sighting(Symptom(name="", strength="guess", causes=causes, overrides=(), number=""), at, text)
            for causes, at, text in found
        ], clues
    return [each for each in seen.values() if each.symptom.causes and not _silenced(each, seen)], clues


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
