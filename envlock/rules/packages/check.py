"""Other packages against torch, the image and the GPUs."""

from collections.abc import Iterable, Iterator

from envlock.model.facts import Facts
from envlock.model.findings import Finding, note
from envlock.model.stack import Stack
from envlock.rules.marks import stack_rule
from envlock.rules.packages.fit import check_package
from envlock.rules.packages.installer import release_taken, torch_taken


@stack_rule
def check_packages(stack: Stack, facts: Facts) -> Iterable[Finding]:
    if not stack.packages:
        return ()

    return [finding for package in stack.packages for finding in check_package(package, stack, facts)]


def installed(stack: Stack, facts: Facts) -> Stack:
    """Return the stack with what is left open settled as pip and uv settle it, where it is they who
    choose.
    """
    if not (stack.takes_newest and stack.packages):
        return stack

    stack = stack._replace(torch=torch_taken(stack, facts))
    return stack._replace(packages=tuple(release_taken(each, stack, facts) for each in stack.packages))


def check_choices(asked: Stack, taken: Stack) -> Iterator[Finding]:
    pairs = zip(asked.packages, taken.packages, strict=True)
    choices = [package.label for wish, package in pairs if wish.version != package.version]
    choices += [f"torch {taken.torch.label}"] if taken.torch and taken.torch != asked.torch else []
    if choices:
        yield note("installer-choice", "python", f"judged with what an installer takes: {', '.join(choices)}")
