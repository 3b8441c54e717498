"""JAX and Numba on the bare base: a kernel runs in the image if, and only if, validation passes."""

from concurrent.futures import ThreadPoolExecutor

from bench import Bench

FRAMEWORKS = {
    "jax": (
        ["jax", "jax-cuda13-plugin"],
        "import jax; x = jax.jit(lambda x: x * 2)(jax.numpy.ones(4)); assert x.device.platform == 'gpu'",
    ),
    "numba": (
        ["numba-cuda"],
        "import numpy; from numba import cuda\n"
        "@cuda.jit\ndef double(x): x[0] *= 2\n"
        "x = numpy.ones(1); double[1, 1](x); assert x[0] == 2",
    ),
}


def run(bench: Bench) -> str:
    with ThreadPoolExecutor() as pool:
        return "; ".join(pool.map(lambda name: tried(bench, name), FRAMEWORKS))


def tried(bench: Bench, name: str) -> str:
    packages, kernel = FRAMEWORKS[name]
    project = bench.project(name)
    project.set("python", "packages", packages)
    # Where the wheelhouse lacks a compiler that the framework needs, the lock is written with exit 4.
    assert project.envlock("solve", "--no-registry", code=None).code in (0, 4)
    project.build()
    validated = project.validate(code=None)
    start = project.container(project.record_of(validated)["access"])
    with bench.turn():
        works = bench.run(*start, "python", "-c", kernel, code=None).code == 0
    assert works == (validated.code == 0), f"{name}: validation gave exit {validated.code}"
    return f"{name} {'works and passes' if works else 'does not work, and fails validation'}"
