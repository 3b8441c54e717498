"""The marks that make a function a rule. `judge.py` runs every function that has one."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import TypeVar

from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.hardware import Host
from envlock.model.stack import Stack

HostRule = Callable[[Stack, Host, Facts], Iterable[Finding]]
StackRule = Callable[[Stack, Facts], Iterable[Finding]]
Rule = TypeVar("Rule", HostRule, StackRule)
MARKED_FOR_HOSTS: list[HostRule] = []
MARKED_FOR_STACKS: list[StackRule] = []


def host_rule(rule: HostRule) -> HostRule:
    """Mark a rule that judges the stack on one host. Its findings get that host's pool."""
    MARKED_FOR_HOSTS.append(rule)
    return rule


def stack_rule(rule: StackRule) -> StackRule:
    """Mark a rule that judges the image, whatever host it runs on."""
    MARKED_FOR_STACKS.append(rule)
    return rule


def by_module(rules: list[Rule], *modules: ModuleType) -> tuple[Rule, ...]:
    """Return the rules in the order of their modules. One from a module that is not listed is an error."""
    names = [module.__name__ for module in modules]
    return tuple(sorted(rules, key=lambda rule: names.index(rule.__module__)))
