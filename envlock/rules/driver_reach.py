"""How far a driver reaches. None means that the catalog cannot tell."""

from functools import lru_cache

from envlock.model.archs import GpuCode
from envlock.model.facts import Facts
from envlock.model.versions import Dotted


@lru_cache(maxsize=256)
def max_cuda(driver: Dotted, facts: Facts) -> Dotted | None:
    """Return the CUDA version that the driver reports; for a branch that the catalog lacks, the
    least it can.
    """
    known = [branch.max_cuda for branch in facts.driver_branches if branch.branch <= driver.major]
    return known[-1] if known else None


def first_branch_for(cuda: Dotted, facts: Facts) -> int | None:
    """Return the first driver branch that reports this CUDA version or a later one."""
    series = cuda.series
    return next((branch.branch for branch in facts.driver_branches if branch.max_cuda >= series), None)


def beyond_catalog(driver: Dotted, facts: Facts) -> bool:
    return driver.major > facts.driver_branches[-1].branch


def reports_at_least(driver: Dotted, cuda: Dotted, facts: Facts) -> bool | None:
    """Say whether the driver is as new as the toolkit."""
    reported = max_cuda(driver, facts)
    if reported is None:
        return False if cuda.series >= facts.driver_branches[0].max_cuda else None
    return reported >= cuda.series or (None if beyond_catalog(driver, facts) else False)


@lru_cache(maxsize=256)
def runs_major(driver: Dotted, cuda: Dotted, facts: Facts) -> bool | None:
    """Say whether the driver runs the toolkit's machine code, if need be by minor-version compatibility."""
    floor = facts.cuda_floors.get(cuda.major)
    if floor is None or cuda.series == (cuda.major, 0):
        return reports_at_least(driver, Dotted(f"{cuda.major}.0") if cuda.major > 10 else cuda, facts)
    return driver.reaches(floor.driver) if floor.exact else driver.major >= floor.driver.major


def compiles_ptx(driver: Dotted, code: GpuCode, facts: Facts) -> bool | None:
    """Say whether the driver knows the PTX version of the toolkit that wrote the code."""
    writer = facts.toolkits.get(code.cuda.series) if code.cuda else None
    isa = code.ptx_isa or (writer.ptx_isa if writer else None)
    reported = max_cuda(driver, facts)
    known = [kit.ptx_isa for kit in facts.toolkits.values() if reported and kit.cuda <= reported]
    if isa and known:
        return isa <= max(known) or (None if beyond_catalog(driver, facts) else False)
    return reports_at_least(driver, code.cuda, facts) if code.cuda else None
