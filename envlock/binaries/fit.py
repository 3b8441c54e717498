"""One binary on one host: each fatbin is judged by itself, since the driver loads each by itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envlock.binaries.contents import Binary, BinaryRun, FatbinGroup
from envlock.binaries.host_code import runtime_major
from envlock.model.archs import Arch, Run, RunMode
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, note
from envlock.model.hardware import Host
from envlock.model.packages import PackageFacts
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.code import how_it_runs, listing
from envlock.rules.driver import check_runtimes
from envlock.rules.driver_reach import first_branch_for

_BEST_FIRST: tuple[RunMode, ...] = ("native", "earlier-minor", "ptx", "unknown", "ptx-too-new", "none")
LISTING_FIX = "if the package picks its code by GPU, say so in the catalog's kernel_dispatch table"


class _Judged(NamedTuple):
    group: FatbinGroup
    run: Run


def is_specific(group: FatbinGroup) -> bool:
    """Say whether the code has only `a` and `f` targets, as when its author wrote it for certain GPUs."""
    archs = (*group.code.sass, *group.code.ptx)
    return bool(archs) and all(arch.kind for arch in archs)


def fit(binary: Binary, host: Host, facts: Facts, picks: bool) -> tuple[BinaryRun | None, list[Finding]]:
    """Judge how one binary runs on one host.

    `picks` says that the file chooses among its fatbins by GPU.
    """
    findings = list(_check_driver(binary, host, facts))
    if not (binary.groups and host.gpu and (gpu := host.gpu.capability)):
        return None, findings
    judged = [_Judged(group, _run_of(group, gpu, host.driver, facts)) for group in binary.groups]
    deciding = _deciding(judged, picks)
    total = _count(judged)
    running = _count([item for item in judged if item.run.runs])
    run = BinaryRun(binary.path, host.gpu.name, gpu, host.pool, *deciding.run, total, running)
    for finding in _explain(run, deciding.group, host.driver, facts):
        if finding.code == "extension-arch-not-covered" and _seems_to_pick(run, judged):
            message = f"{finding.message}; it may pick its kernels by GPU, which nothing in it shows"
            finding = gap("arch-specific-code", "code", message, LISTING_FIX)
        findings.append(finding)

    if deciding.run.runs and running < total and not picks:
        findings += _check_specific(run, judged)
    return run, findings


def _run_of(group: FatbinGroup, gpu: Arch, driver: Dotted | None, facts: Facts) -> Run:
    run = how_it_runs(group.code, gpu, driver, facts)
    return Run("unknown") if group.opaque and not run.runs else run


def _count(judged: Sequence[_Judged]) -> int:
    return sum(item.group.fatbins for item in judged)


def _rank(item: _Judged) -> int:
    return _BEST_FIRST.index(item.run.mode)


def _breadth(item: _Judged) -> int:
    return len({arch.major for arch in (*item.group.code.sass, *item.group.code.ptx)})


def _deciding(judged: Sequence[_Judged], picks: bool) -> _Judged:
    """Return the worst of the fatbins that every GPU needs.

    In a file that picks, the best of its general ones: those that span the most generations.
    """
    if picks:
        widest = max(map(_breadth, judged))
        return min((item for item in judged if _breadth(item) == widest), key=_rank)
    general = [item for item in judged if not is_specific(item.group)]
    return max(general, key=_rank) if general else min(judged, key=_rank)


def _seems_to_pick(run: BinaryRun, judged: Sequence[_Judged]) -> bool:
    """Say whether a file appears to choose among its fatbins by GPU.

    Two arch lists in one file may be a slip; four are a design. A stray fatbin that runs shows nothing.
    """
    return len(judged) >= 4 and 10 * run.running >= run.fatbins and _deciding(judged, picks=True).run.runs


def _explain(run: BinaryRun, group: FatbinGroup, driver: Dotted | None, facts: Facts) -> Iterator[Finding]:
    gpu = f"{run.gpu} ({run.capability.sm})"
    code = group.code
    rebuild = (
        f"rebuild it with {run.capability} in its arch list, or use a build that has {run.capability.sm}"
    )
    ptx = f"{run.path} runs on {gpu} only through PTX {code.ptx_isa}"
    branch = _branch_for(code.ptx_isa, facts) if run.mode.startswith("ptx") else None
    if run.mode == "none":
        part = f" in {run.fatbins - run.running} of its {run.fatbins} fatbins" if run.running else ""
        if run.running:
            held = "one holds"
        else:
            held = "it holds" if run.fatbins == 1 else "its fatbins hold"
        message = f"{run.path} has no code for {gpu}{part}: {held} {listing(code)}"
        yield error("extension-arch-not-covered", "code", message, rebuild)
    elif run.mode == "ptx-too-new":
        fix = f"upgrade the driver to {branch or 'a later branch'}, or {rebuild}"
        yield error("ptx-newer-than-driver", "driver", f"{ptx}, which driver {driver} cannot compile", fix)
    elif run.mode == "unknown" and run.target:
        message = f"{ptx}, and the catalog cannot tell whether driver {driver} compiles it"
        yield gap("unknown-driver", "driver", message, "add the driver's branch to the catalog")
    elif run.mode == "unknown":
        message = f"{run.path} has no cubin or PTX for {gpu}, only intermediate code that cannot be judged"
        yield gap("unknown-gpu-code", "code", message, "inspect the file that it is linked into")
    elif run.mode == "ptx":
        needs = f" and must be {branch} or later" if branch and not driver else ""
        yield note("runs-through-ptx", "code", f"{ptx}: the driver compiles it at first use{needs}")


def _branch_for(isa: Dotted | None, facts: Facts) -> int | None:
    toolkit = next((kit for kit in facts.toolkits.values() if isa and kit.ptx_isa >= isa), None)
    return first_branch_for(toolkit.cuda, facts) if toolkit else None


def _check_specific(run: BinaryRun, judged: Sequence[_Judged]) -> Iterator[Finding]:
    """Judge the fatbins that are only for other GPUs.

    Code for other GPUs is harmless where this one has its counterpart.
    """
    idle = [item for item in judged if not item.run.runs]
    message = (
        f"{_count(idle)} of the {run.fatbins} fatbins in {run.path} are only for other GPUs "
        f"({listing(idle[0].group.code)})"
    )
    if any(item.run.runs and is_specific(item.group) for item in judged):
        yield note("arch-specific-code", "code", f"{message}; {run.gpu} has its own")
    else:
        message = f"{message}, and a call to them fails on {run.gpu}; nothing shows whether one is made"
        yield gap("arch-specific-code", "code", message, LISTING_FIX)


def _check_driver(binary: Binary, host: Host, facts: Facts) -> Iterator[Finding]:
    major = runtime_major(binary.needed)
    versions = [binary.cuda, Dotted(str(major)) if major else None]
    # PTX names its own version, which `how_it_runs` holds against the driver.
    if binary.kind != "ptx" and (cuda := max(filter(None, versions), default=None)):
        stack = Stack(packages=(PackageFacts(binary.path, cuda=cuda),))
        yield from (finding for finding in check_runtimes(stack, host, facts) if finding.severity != "note")
