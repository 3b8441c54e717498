"""Inspecting extensions in the finished image. One with no code for a GPU would still import there."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envlock.binaries.contents import Binary
from envlock.binaries.coverage import judge_binaries
from envlock.binaries.scan import scan_tar
from envlock.containers.engine import Engine
from envlock.containers.labels import VENV
from envlock.model.errors import SurroundingsError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap, warning
from envlock.model.stack import Stack
from envlock.rules.code import listing
from envlock.rules.forward import working_driver
from envlock.rules.toolkit import extension_code
from envlock.system.files import shipped

_DRIVERS_OWN = r"lib(?:cuda|nvidia-[\w-]+)\.so"


class Installed(NamedTuple):
    """One extension in an image. `load_errors` is None if the attempt to load it crashed or hung."""

    binaries: tuple[Binary, ...]
    ships_sources: bool
    load_errors: tuple[str, ...] | None
    torch_abi: bool | None


def read_installed(engine: Engine, image: str, names: Sequence[str]) -> dict[str, Installed | None]:
    script = (shipped("templates") / "report_extensions.py").read_bytes()
    ran = engine.run(image, [f"{VENV}/bin/python", "-IB", "-", *names], stdin=script)
    reports = [json.loads(line) for line in re.findall(r"(?m)^envlock-report (.*)", ran.out)]
    if not reports:
        raise SurroundingsError(f"the extensions in the new image cannot be inspected: {ran.complaint}")
    loaded = reports[1] if len(reports) > 1 else None
    return {name: found and _installed(engine, image, found, loaded) for name, found in reports[0].items()}


def _installed(
    engine: Engine, image: str, found: Mapping[str, Any], loaded: Mapping[str, Any] | None
) -> Installed:
    paths = sorted(set(found["binaries"]))
    binaries = []
    for path in paths:
        with engine.export(image, path) as stream:
            shown = path.rpartition("/site-packages/")[2]
            binaries += [binary._replace(path=shown) for binary in scan_tar(stream, path)]
    errors = tuple(loaded["errors"][path] for path in paths if path in loaded["errors"]) if loaded else None
    abi = loaded["cxx11_abi"] if loaded else None
    return Installed(
        binaries=tuple(binaries), ships_sources=found["ships_sources"], load_errors=errors, torch_abi=abi
    )


def judge_installed(
    name: str, installed: Installed, sources: Collection[str], stack: Stack, facts: Facts
) -> Iterator[Finding]:
    """Judge an extension as it was installed in the image.

    `sources` names the files that it was compiled from.
    """
    binaries = [binary._replace(package=name) for binary in installed.binaries]
    hosts = [host._replace(driver=working_driver(stack, host, facts)) for host in stack.hosts]
    yield from judge_binaries(binaries, hosts, facts)
    yield from _check_list(name, binaries, stack, facts)
    has_kernels = any(source.endswith(".cu") for source in sources)
    if has_kernels and not (installed.ships_sources or any(binary.targets for binary in binaries)):
        message = f"{name} has CUDA sources, and what it built holds no GPU code"
        fix = "a build sees no GPU: have it go by CUDA_HOME or FORCE_CUDA, not torch.cuda.is_available()"
        yield error("extension-no-gpu-code", "code", message, fix)
    if installed.load_errors is None:
        message = f"loading {name} beside torch crashed or hung, here where there is no GPU"
        yield gap(
            "extension-unloadable", "code", message, "run `envlock validate` with a smoke command for it"
        )
    for problem in installed.load_errors or ():
        yield from _load_finding(name, problem, installed.torch_abi)


def _check_list(name: str, binaries: Sequence[Binary], stack: Stack, facts: Facts) -> Iterator[Finding]:
    wanted = extension_code(stack, facts)
    held = {(target.kind, target.arch.capability) for binary in binaries for target in binary.targets}
    if wanted and held:
        lacking = wanted._replace(
            sass=tuple(arch for arch in wanted.sass if ("sass", arch.capability) not in held),
            ptx=tuple(arch for arch in wanted.ptx if ("ptx", arch.capability) not in held),
        )
        if lacking.sass or lacking.ptx:
            message = f"{name} did not follow the arch list {stack.arch_list}: it lacks {listing(lacking)}"
            fix = "remove its own -arch and -gencode flags, or have it read TORCH_CUDA_ARCH_LIST"
            yield warning("extension-ignores-arch-list", "code", message, fix)


def _load_finding(name: str, problem: str, torch_abi: bool | None) -> Iterator[Finding]:
    problem = re.sub(r"\S*/site-packages/", "", problem)
    symbol = problem.partition("undefined symbol: ")[2]
    # The old std::string is mangled as Ss, and the C++11 one carries the tag cxx11.
    other_abi = "Ss" in symbol if torch_abi else torch_abi is False and "cxx11" in symbol
    if re.match(_DRIVERS_OWN, problem) or re.match(r"cu[A-Z]|nvml", symbol):
        return
    if other_abi:
        message = f"{name} was compiled with another C++ ABI than torch's, and cannot load: {problem}"
        yield error("extension-abi", "code", message, "remove its _GLIBCXX_USE_CXX11_ABI flag")
    elif re.match(r"_Z|__device_stub|cuda", symbol) or re.search(
        r"^lib(?:cu|nv|npp|nccl|torch|c10)|GLIBC", problem
    ):
        fix = 'link only what the final image has: image.variant = "runtime" adds CUDA\'s libraries'
        yield error("extension-unloadable", "code", f"{name} cannot load in the final image: {problem}", fix)
    else:
        message = f"a library of {name} does not load by itself: {problem}"
        yield warning("extension-unloadable", "code", message, "add what it needs to image.apt")
