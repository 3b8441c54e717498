"""A package's new release computes a wrong result on the GPU alone: `repair` finds it, and holds it back."""

import json
import zipfile
from pathlib import Path

from bench import Bench

# From 1.2 on, the sum is wrong for a tensor on the GPU. On the CPU every release is right.
RELEASES = {"1.0": "x.sum()", "1.1": "x.sum()", "1.2": "x.sum() + x.is_cuda", "1.3": "x.sum() + x.is_cuda"}
JOB = """
import torch, made_up_ops
x = torch.ones(1000, device="cuda")
raise SystemExit(made_up_ops.total(x).item() != 1000)
"""


def run(bench: Bench) -> str:
    project = bench.plain("repair")
    for version, expression in RELEASES.items():
        write_wheel(project.folder / "wheels", version, f"def total(x):\n    return {expression}\n")
    (project.folder / "job.py").write_text(JOB)
    project.set("python", "find_links", ["./wheels"])
    project.set("python", "packages", ["numpy", "made-up-ops"])
    project.solve()
    project.build()

    job = ("--network", "host", "--", "python", "job.py")
    project.envlock("repair", "--no-gpu", *job, code=1).expect("it needs a GPU")
    with bench.turn():
        result = json.loads(project.envlock("repair", "--json", *job).out)
        project.envlock("run", "--", "python", "job.py")

    assert result["on_gpu"] and result["written"]
    assert [limit["requirement"] for limit in result["limits"]] == ["made-up-ops<1.2"]
    overhead = max(trial["seconds"] - trial["command_seconds"] for trial in result["trials"])
    return (
        f"made-up-ops<1.2 after {len(result['trials'])} trials, each at most {overhead:.1f} s beyond the job"
    )


def write_wheel(folder: Path, version: str, code: str) -> None:
    info = f"made_up_ops-{version}.dist-info"
    files = {
        "made_up_ops.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: made-up-ops\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))

    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"made_up_ops-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
