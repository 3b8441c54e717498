"""validate takes at most twice as long as importing torch and running one convolution in the container.

The figures are medians of rounds that run the two in turn.
"""

from statistics import median

from bench import Bench

ROUNDS = 3
LEAST = 'import torch; x = torch.ones(4, 16, 24, 24, device="cuda"); torch.conv2d(x, x).sum().item()'


def run(bench: Bench) -> str:
    from envlock.containers.gpu_access import routes
    from envlock.system.settings import load_settings

    project = bench.plain("speed")
    access = project.record_of(project.validate())["access"]
    route = next(routes("docker", load_settings(gpu_access=access), {}))
    least = ("docker", "run", "--rm", "--network=none", *route.options, project.image, "python", "-c", LEAST)
    pairs = [(bench.run(*least).seconds, project.validate().seconds) for _ in range(ROUNDS)]
    floor, taken = map(median, zip(*pairs, strict=True))
    said = f"validate {taken:.2f} s, torch and a convolution {floor:.2f} s: {taken / floor:.2f}x"
    assert taken <= 2 * floor, said
    return said
