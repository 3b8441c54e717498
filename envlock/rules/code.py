"""Which GPU code runs on which GPU."""

from envlock.model.archs import Arch, GpuCode, Run
from envlock.model.facts import Facts
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import compiles_ptx

JETSONS = frozenset({Arch(5, 3), Arch(6, 2), Arch(7, 2), Arch(8, 7)})
_ORIN = Arch(8, 7)
_ORIN_RUNS_AMPERE_FROM = (13, 2)
_RENAMED = {(10, 1): (11, 0)}  # CUDA 13 gave this GPU a new number


def _current(arch: Arch) -> Arch:
    renamed = _RENAMED.get((arch.major, arch.minor))
    return Arch(*renamed, arch.kind) if renamed else arch


def sass_runs(target: Arch, gpu: Arch, cuda: Dotted | None = None) -> bool:
    """Say whether machine code for `target`, made by the toolkit `cuda`, runs on `gpu`."""
    target = _current(target)
    gpu = _current(gpu)
    if target.capability == gpu:
        return True
    if target.kind == "a" or target.major != gpu.major or target.minor > gpu.minor or target in JETSONS:
        return False
    return gpu not in JETSONS or (gpu == _ORIN and cuda is not None and cuda >= _ORIN_RUNS_AMPERE_FROM)


def ptx_serves(target: Arch, gpu: Arch) -> bool:
    """Say whether PTX for a target runs on a GPU.

    Plain PTX compiles for any later GPU; `a` and `f` PTX only for those that such machine code serves.
    """
    return sass_runs(target, gpu) if target.kind else target <= gpu or _current(target) == _current(gpu)


def how_it_runs(code: GpuCode, gpu: Arch, driver: Dotted | None, facts: Facts) -> Run:
    """Return how one module's code runs on one GPU. With no driver given, PTX is taken to compile."""
    if fitting := [target for target in code.sass if sass_runs(target, gpu, code.cuda)]:
        best = max(fitting, key=_current)
        return Run("native" if _current(best).capability == _current(gpu) else "earlier-minor", best)
    if not (fitting := [target for target in code.ptx if ptx_serves(target, gpu)]):
        return Run("none")
    compiles = True if driver is None else compiles_ptx(driver, code, facts)
    if compiles is None:
        return Run("unknown", max(fitting))
    return Run("ptx" if compiles else "ptx-too-new", max(fitting))


def listing(code: GpuCode) -> str:
    """List the code's targets, as in `sm_80 sm_90 compute_90`."""
    return " ".join([*(arch.sm for arch in code.sass), *(arch.compute for arch in code.ptx)]) or "no GPU"


def predates(cuda: Dotted, gpu: Arch, facts: Facts) -> bool:
    """Say whether a CUDA is older than the GPU's whole major, and so cannot make machine code for it."""
    firsts = [known.first_toolkit for arch, known in facts.generations.items() if arch.major == gpu.major]
    return bool(firsts and all(first and cuda < first for first in firsts))
