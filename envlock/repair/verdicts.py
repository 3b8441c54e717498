"""The findings of a repair that ends without a cure."""

from collections.abc import Sequence

from envlock.model.findings import Finding, error, gap, note
from envlock.model.wording import all_of, count_of
from envlock.repair.lab import Limit, Outcome
from envlock.repair.search import NoCure, Pinned

_NO_NETWORK = "give it what it downloads beforehand, or repair a command that needs no network"
_OWN_REASONS = {
    "network": ("it needs the network, which a trial does not have", _NO_NETWORK),
    "missing-file": ("a file is missing", "put the file in the project's folder, or correct the path"),
    "no-gpu": ("it needs a GPU", "run `envlock repair` on a GPU host, without --no-gpu"),
    "out-of-memory": ("it ran out of memory", "repair a smaller job"),
    "syntax": ("Python cannot read its code", "correct the code, or set python.version to the one it is for"),
    "usage": ("it does not accept its arguments", "correct the command"),
    "missing-program": ("it runs a program that the image lacks", "add the program's package to image.apt"),
    "missing-module": (
        "it imports a module that no locked package provides",
        "add the package that holds it with `envlock add`, and repair again",
    ),
}
_OWN_BUG = ("older packages do not help", "look for the cause in the command itself")


def no_cure(stuck: NoCure, subject: str, since: str | None) -> list[Finding]:
    """Say why no limit makes the command pass. `subject` is what the messages call the command."""
    summary = stuck.outcome.summary
    findings = []
    if stuck.pinned:
        findings.append(_pin_in_the_way(stuck.pinned))
    elif stuck.is_own:
        reason, fix = _OWN_REASONS.get(stuck.outcome.breakage.kind, _OWN_BUG)
        message = f"{subject} fails for a reason of its own, since {reason}: {summary}"
        findings.append(error("repair-own-failure", "code", message, fix))
    elif stuck.obstacles:
        findings += [_obstacle(limit, reason) for limit, reason in dict(stuck.obstacles).items()]
    elif since:
        message = f"no package that changed since {since} is the cause, and {subject} still fails: {summary}"
        fix = f"see what else changed with `envlock diff {since}`, or repair without --since"
        findings.append(error("repair-no-cure", "python", message, fix))
    else:
        message = f"no limit was found under which {subject} passes: {summary}"
        fix = "look for the cause in the command itself; old code may also need an older python.version"
        findings.append(error("repair-no-cure", "python", message, fix))

    if stuck.limits:
        message = f"it gets this far only with {_quoted(stuck.limits)}, which the file does not have yet"
        fix = "repair a shorter command that ends before this failure, or add them to the file yourself"
        findings.append(note("repair-partial", "python", message, fix))
    return findings


def _pin_in_the_way(pinned: Pinned) -> Finding:
    limit = pinned.limit
    pins = all_of([f'"{pin}"' for pin in pinned.pins])
    message = f'your {pins} rules out "{limit.requirement}", which would help, because {limit.reason}'
    finding = error(
        "repair-pinned", "python", message, f"loosen {pins}, run `envlock solve`, and repair again"
    )
    return finding._replace(subject=limit.package, proposes=limit.requirement)


def _obstacle(limit: Limit, reason: str) -> Finding:
    message = f'"{limit.requirement}" is needed ({limit.reason}), and cannot be had: {reason}'
    fix = "change the code that needs it, or what rules it out: a pool, a requirement or python.version"
    finding = error("repair-no-cure", "python", message, fix)
    return finding._replace(subject=limit.package, proposes=limit.requirement)


def flaky(outcome: Outcome) -> Finding:
    message = (
        f"the command both passed and failed on the same packages, so it shows nothing: {outcome.summary}"
    )
    return gap("repair-flaky", "code", message, "fix its seeds, or repair a command that always fails")


def out_of_time(trials: int) -> Finding:
    message = f"the time ran out after {count_of(trials, 'trial')}"
    return gap("repair-timed-out", "code", message, "raise --timeout, or repair a command that ends sooner")


def not_proved(limits: Sequence[Limit], outcome: Outcome) -> Finding:
    message = f"the command passed a trial with {_quoted(limits)}, and then failed: {outcome.summary}"
    fix = "if it is not flaky, add the limits to the file yourself, run `envlock solve`, and repair again"
    return gap("repair-flaky", "code", message, fix)


def _quoted(limits: Sequence[Limit]) -> str:
    return all_of([f'"{limit.requirement}"' for limit in limits])
