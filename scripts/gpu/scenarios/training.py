"""Under `envlock run`, a script trains on a mounted dataset, and leaves a checkpoint that the caller owns.

The second run is by torchrun, with no flags. It finds the kernels that the first one compiled.
"""

import os
import random
import shutil
from array import array

from bench import ROOT, Bench

KERNELS = "find $TORCHINDUCTOR_CACHE_DIR $TRITON_CACHE_DIR -name '*.cubin' | wc -l"


def run(bench: Bench) -> str:
    project = bench.plain("training")
    shutil.copy(ROOT / "scripts" / "gpu" / "train.py", project.folder)
    dataset = bench.empty("training-data").folder
    numbers = random.Random(0)
    (dataset / "rows.bin").write_bytes(array("f", (numbers.gauss(0, 1) for _ in range(4096 * 1024))))
    project.set("run", "mounts", [f"{dataset}:/data:ro"])

    with bench.turn():
        first = project.envlock("run", "--gpus", "0", "--", "python", "train.py", "/data/rows.bin")
        first.expect("trained")
        kept = int(project.envlock("run", "--no-gpu", "--", "sh", "-c", KERNELS).out)
        second = project.envlock(
            "run", "--", "python", "-m", "torch.distributed.run", "train.py", "/data/rows.bin"
        )
        second.expect("trained")

    assert kept, "no compiled kernel outlasted the first run"
    assert (project.folder / "model.pt").stat().st_uid == os.getuid()
    times = f"{first.seconds:.0f} s, then {second.seconds:.0f} s with {kept} kernels kept"
    return f"{first.out.strip()}; {times}; the checkpoint belongs to uid {os.getuid()}"
