"""The tables about error messages and their causes."""

from typing import Literal, NamedTuple

from envlock.model.findings import Layer
from envlock.model.tables import Words, row_of

Strength = Literal["stated", "failure", "warning", "consequence", "elsewhere", "guess"]


@row_of("error_symptoms")
class Symptom(NamedTuple):
    """A kind of message in a log, with its causes, most likely first.

    `stated`: it names its cause. `failure`: it has several. `warning`: the program may go on. `consequence`:
    it only follows something else. `elsewhere`: it is no fault of the stack, and has no causes here.
    `guess`: no message is known, and only a line's words point to them.
    A symptom silences the more general ones that it `overrides`, where they stand near it.
    """

    name: str
    strength: Strength
    causes: Words
    overrides: Words
    number: str


@row_of("error_wordings")
class ErrorWording(NamedTuple):
    symptom: str
    wording: str


@row_of("error_hints")
class ErrorHint(NamedTuple):
    causes: Words
    words: str


@row_of("error_causes")
class ErrorCause(NamedTuple):
    code: str
    layer: Layer
    decided_by: Words
    message: str
    look_first: str
    fix: str
