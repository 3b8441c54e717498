"""From a log's symptoms to their causes, most likely first. The rules decide where they can."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

from envlock.explain.symptoms import Sighting
from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Layer, Severity
from envlock.model.stack import Stack
from envlock.model.tables.errors import ErrorCause, Strength
from envlock.rules.judge import judge

Confidence = Literal["confirmed", "likely", "possible", "unlikely"]
_SEVERITIES: Mapping[Confidence, Severity] = {
    "confirmed": "error",
    "likely": "error",
    "possible": "warning",
    "unlikely": "note",
}
# The weight of a symptom's first cause and of its others: a failure's second cause beats a mere warning's.
_WEIGHTS: Mapping[Strength, tuple[int, int]] = {
    "stated": (9, 4),
    "failure": (8, 5),
    "warning": (6, 3),
    "consequence": (2, 1),
    "elsewhere": (0, 0),
    "guess": (2, 1),
}
_OTHER_STACK = "whether the stack that was judged is what ran, since the rules find no such fault in it"


class Cause(NamedTuple):
    code: str
    layer: Layer
    message: str
    look_first: Annotated[str, Key("The quickest way to tell whether this is it.")]
    fix: str
    confidence: Annotated[
        Confidence, Key("confirmed and unlikely: by the rules, for the stack at hand. Else by the log alone.")
    ] = "possible"
    line: Annotated[int, Key("Where the log shows it.")] = 0
    evidence: Annotated[str, Key("What the log says there.")] = ""
    pool: str | None = None
    subject: Annotated[str | None, Key("The locked package that is to blame, where one is.")] = None

    @property
    def finding(self) -> Finding:
        return Finding(
            code=self.code,
            severity=_SEVERITIES[self.confidence],
            layer=self.layer,
            message=self.message,
            fix=self.fix,
            pool=self.pool,
            subject=self.subject,
        )


class _Context(NamedTuple):
    """What the rules hold against the stack, what they clear it of, and what the GPU's age excludes."""

    confirmed: Mapping[str, Finding]
    cleared: frozenset[str]
    excluded: frozenset[str]

    def doubt(self, code: str) -> int:
        if code in self.confirmed:
            return -1
        if code in self.excluded:
            return 2
        return 1 if code in self.cleared else 0


def causes_of(sightings: Sequence[Sighting], stack: Stack, facts: Facts) -> tuple[Cause, ...]:
    if not sightings:
        return ()
    context = _context(stack, facts)
    ranked: dict[str, Cause] = {}
    votes = (vote for sighting in sightings for vote in _votes(sighting, sightings, context))
    for _, code, confidence, sighting in sorted(votes, key=lambda vote: -vote[0]):
        if code not in ranked:
            cause = _described(code, facts)._replace(
                confidence=confidence, line=sighting.line, evidence=sighting.text
            )
            if found := context.confirmed.get(code):
                cause = cause._replace(message=found.message, fix=found.fix or cause.fix, pool=found.pool)
            elif code in context.cleared and confidence == "likely":
                cause = cause._replace(look_first=f"{_OTHER_STACK}; then {cause.look_first}")
            ranked[code] = cause
    return tuple(ranked.values())


def _votes(
    sighting: Sighting, others: Sequence[Sighting], context: _Context
) -> Iterator[tuple[int, str, Confidence, Sighting]]:
    """Yield one symptom's causes with their weights.

    Where another message names one of them, that is the root.
    """
    symptom = sighting.symptom
    first, other = _WEIGHTS[symptom.strength]
    if symptom.strength != "stated" and (root := _root_of(sighting, others, context)):
        code = _leading(root, context)[0]
        confirmed = code in context.confirmed
        yield first + 1 + 10 * confirmed, code, "confirmed" if confirmed else "likely", root
        return

    causes = _leading(sighting, context)
    for place, code in enumerate(causes):
        if code in context.confirmed:
            yield first + 10, code, "confirmed", sighting
        elif context.doubt(code) > max(context.doubt(causes[0]), 0):
            yield 0, code, "unlikely", sighting
        elif place == 0:
            yield (
                first,
                code,
                "possible" if symptom.strength in ("consequence", "guess") else "likely",
                sighting,
            )
        else:
            yield other, code, "possible", sighting


def _leading(sighting: Sighting, context: _Context) -> list[str]:
    """Return the symptom's causes: first those that the rules confirm, last those that they clear."""
    return sorted(sighting.symptom.causes, key=context.doubt)


def _root_of(sighting: Sighting, others: Sequence[Sighting], context: _Context) -> Sighting | None:
    """Return a more telling message whose first cause is among this one's."""
    own = sighting.symptom
    telling = ("stated", "failure", "warning") if own.strength == "consequence" else ("stated",)
    for other in others:
        if other.symptom.strength in telling and _leading(other, context)[0] in own.causes:
            return other
    return None


def _context(stack: Stack, facts: Facts) -> _Context:
    judgement = judge(stack, facts)
    held = [f for f in reversed(judgement.findings) if f.severity != "note" and not f.undecided]
    confirmed = {finding.code: finding for finding in held}
    given = {"gpu", "driver", "image", "torch"} - set(judgement.not_checked)
    if any(finding.undecided for finding in judgement.findings):
        given = set()
    rows = facts.table(ErrorCause)
    cleared = {row.code for row in rows if row.decided_by and set(row.decided_by) <= given}
    return _Context(confirmed, frozenset(cleared), frozenset(_excluded_by_age(stack, facts)))


def _excluded_by_age(stack: Stack, facts: Facts) -> set[str]:
    """Say whether the GPU's age rules a cause out.

    A GPU that the newest toolkit still targets has not been dropped; an older one is not too new.
    """
    oldest_kept = min(facts.toolkits[max(facts.toolkits)].targets)
    gpus = (host.gpu.capability for host in stack.hosts if host.gpu and host.gpu.capability)
    ages = {capability < oldest_kept for capability in gpus}
    if len(ages) != 1:
        return set()
    return {"gpu-too-new", "jit-compiler-too-old"} if ages.pop() else {"gpu-dropped"}


def _described(code: str, facts: Facts) -> Cause:
    row = next((row for row in reversed(facts.table(ErrorCause)) if row.code == code), None)
    if row is None:
        raise InputError(f"the cause {code!r} is not described", "add a row for it", file="error_causes.csv")
    return Cause(code=code, layer=row.layer, message=row.message, look_first=row.look_first, fix=row.fix)
