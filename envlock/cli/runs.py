"""The table of how code runs on each GPU."""

from collections.abc import Sequence

from envlock.cli.output import Output, pool_names
from envlock.rules.judge import GpuRun


def how(run: GpuRun) -> str:
    target = run.target
    if target is None:
        return "not at all" if run.mode == "none" else "cannot tell"
    return {
        "native": f"natively ({target.sm})",
        "earlier-minor": f"on compatible code ({target.sm})",
        "ptx": f"through PTX ({target.compute})",
        "ptx-too-new": f"not at all: the driver cannot compile its PTX ({target.compute})",
    }.get(run.mode, "cannot tell")


def _sentence(run: GpuRun) -> str:
    is_one = run.code == "torch"
    if run.mode == "none":
        return f"{run.code} {'does' if is_one else 'do'} not run"
    if run.mode == "unknown":
        return f"{run.code} may or may not run"
    return f"{run.code} {'runs' if is_one else 'run'} {how(run)}"


def show_runs(runs: Sequence[GpuRun], out: Output) -> None:
    """Print a line for each kind of GPU, however many pools have it."""
    pools: dict[GpuRun, list[str]] = {}
    for run in runs:
        pools.setdefault(run._replace(pool=None), []).extend(filter(None, [run.pool]))
    rows = []
    for run, names in pools.items():
        where = [pool_names(names)] if names else []
        rows.append([*where, f"{run.gpu} ({run.capability.sm})", _sentence(run)])
    out.table(rows, indent="  ")
