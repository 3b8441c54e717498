"""`envlock run -- python train.py` trains, and the checkpoint is the caller's."""

import os
import shutil

from bench import ROOT, Bench


def run(bench: Bench) -> str:
    project = bench.plain("training")
    shutil.copy(ROOT / "scripts" / "gpu" / "train.py", project.folder)
    with bench.turn():
        ran = project.envlock("run", "--", "python", "train.py").expect("trained")
    assert (project.folder / "model.pt").stat().st_uid == os.getuid()
    return f"{ran.out.strip()}; the checkpoint belongs to uid {os.getuid()}"
