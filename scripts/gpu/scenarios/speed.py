"""validate takes at most 1.5 times a script that imports the same packages and runs the same first kernels.

The figures are medians of rounds that run the two in turn.
"""

from statistics import median

from bench import Bench

ROUNDS = 3
LIMIT = 1.5
FIRST_KERNELS = """
import numpy, torch, torch.distributed as dist
x = torch.ones(4, 16, 24, 24, device="cuda")
torch.conv2d(x, x).sum().item()
torch.bmm(torch.ones(2, 8, 1, device="cuda"), torch.ones(2, 1, 8, device="cuda")).sum().item()
list(torch.utils.data.DataLoader(range(8), num_workers=2))
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(x)
torch.compile(lambda x: x.sin() + 1)(x).sum().item()
"""


def run(bench: Bench) -> str:
    project = bench.plain("speed")
    script = (
        *project.container(project.record_of(project.validate())["access"]),
        "python",
        "-c",
        FIRST_KERNELS,
    )
    pairs = [(bench.run(*script).seconds, project.validate().seconds) for _ in range(ROUNDS)]
    floor, taken = map(median, zip(*pairs, strict=True))
    said = f"validate {taken:.2f} s, the script {floor:.2f} s: {taken / floor:.2f}x"
    assert taken <= LIMIT * floor, said
    return said
