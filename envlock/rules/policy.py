"""The one judge of a project's stack: the rules, and the capabilities that its file requires."""

from collections.abc import Iterator

from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.rules.capabilities.check import required_findings
from envlock.rules.judge import findings_of


def policy_findings(spec: Spec, stack: Stack, facts: Facts, lock: Lock | None = None) -> Iterator[Finding]:
    """Judge a stack for a file. With the `lock`, the packages that a capability needs are judged too."""
    yield from findings_of(stack, facts)
    if spec.policy.capabilities:
        yield from required_findings(spec, stack, facts, lock)
