"""One package, judged as if it were the stack's only one."""

from envlock.model.facts import Facts
from envlock.model.findings import Finding
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.rules.driver import check_runtimes
from envlock.rules.packages.check import check_packages


def errors_of(package: PackageFacts, stack: Stack, facts: Facts) -> tuple[Finding, ...]:
    """Return what the rules hold against one package, the driver's rule included."""
    alone = stack._replace(packages=(package,))
    found = list(check_packages(alone, facts))
    if package.cuda:
        bare = Stack(packages=(package,), base=stack.base, compat=stack.compat)
        found += [
            f._replace(pool=host.pool) for host in stack.hosts for f in check_runtimes(bare, host, facts)
        ]
    return tuple(finding for finding in found if finding.severity == "error")
