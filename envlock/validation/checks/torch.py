"""torch as it was found in the container: its build, its libraries, its results and its kernels."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from envlock.containers.labels import VENV
from envlock.model.archs import Arch
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Layer, error, note, warning
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.probe.libraries import family
from envlock.rules.judge import judge
from envlock.validation.checks.image import REBUILD
from envlock.validation.report import Outcome, ProbeReport, of_step, outcome, skipped

NAMES = {"cuda": "libcuda", "cudart": "cudart", "cublas": "cuBLAS", "cudnn": "cuDNN", "nccl": "NCCL"}
COMPUTATIONS: dict[str, tuple[str, Layer]] = {
    "launch": ("kernel launch", "framework"),
    "matmul": ("matmul", "libraries"),
    "convolution": ("convolution", "libraries"),
    "attention": ("attention", "framework"),
    "bmm": ("bmm", "framework"),
    "loader": ("DataLoader", "framework"),
    "all_reduce": ("all-reduce", "libraries"),
}


def as_measured(stack: Stack, report: ProbeReport) -> Stack:
    """Return the stack with the archs that torch itself lists, in place of the lock's."""
    listed = report.step("archs").data.get("archs")
    if not (stack.torch and listed):
        return stack
    sass, ptx = (
        tuple(filter(None, (Arch.match(word) for word in listed if word.startswith(prefix))))
        for prefix in ("sm_", "compute_")
    )
    return stack._replace(torch=stack.torch._replace(sass=sass, ptx=ptx))


def check_torch(report: ProbeReport, stack: Stack, facts: Facts) -> Outcome:
    """Judge the torch that imports.

    `stack` holds the pools, so a build that lacks code for any of them is caught on every host.
    """
    step = report.step("import")
    locked = stack.torch
    if not step.ok or locked is None:
        return of_step("import torch", "framework", step)

    findings = list(_not_the_locked_build(report, locked))
    if (measured := as_measured(stack, report)) != stack:
        known = judge(stack, facts).findings
        findings += [f for f in judge(measured, facts).findings if f.severity == "error" and f not in known]

    detail = f"{step.data['version']}, built with CUDA {step.data.get('cuda') or 'unknown'}"
    if runtime := report.step("launch").data.get("runtime"):
        detail += f"; the loaded CUDA runtime is {runtime}"
    return outcome("import torch", "framework", detail, findings, step.seconds)


def _not_the_locked_build(report: ProbeReport, locked: TorchBuild) -> Iterator[Finding]:
    data = report.step("import").data
    release = str(data["version"] or locked.version).partition("+")[0]
    cuda = data.get("cuda", str(locked.cuda))
    if release != str(locked.version) or (locked.cuda and cuda != str(locked.cuda)):
        message = (
            f"the torch that imports is {release} for CUDA {cuda or 'none'}, and the lock has {locked.label}"
        )
        yield error("package-swapped", "framework", message, REBUILD)

    folders = [folder for name, _, folder in report.step("image").data.get("packages", ()) if name == "torch"]
    if folders and not any(data["file"].startswith(f"{folder}/") for folder in folders):
        message = f"torch is imported from {data['file']}, not from where it is installed"
        yield error("package-swapped", "framework", message, "take that folder out of PYTHONPATH")


def loaded_files(report: ProbeReport) -> dict[str, list[str]]:
    """Return the files that the probe's processes loaded, by library.

    Those from outside the environment come first.
    """
    loaded = {path for step in report.steps.values() for path in step.loaded}
    paths = sorted(loaded, key=lambda path: (path.startswith(f"{VENV}/"), path))
    found = {name: [path for path in paths if family(path) == key] for key, name in NAMES.items()}
    return {name: files for name, files in found.items() if files}


def check_libraries(report: ProbeReport, *, with_torch: bool) -> Outcome:
    loaded = loaded_files(report)
    cudnn = report.step("cudnn")
    findings = []
    for name, files in loaded.items():
        if stubs := [file for file in files if "/stubs/" in file]:
            message = f"{name} was loaded from {stubs[0]}, a stub that is only for linking"
            findings.append(
                error("stub-library", "libraries", message, "take its folder out of LD_LIBRARY_PATH")
            )
        elif name == "libcuda" and "/compat" in files[0]:
            message = f"libcuda is the image's forward-compatibility driver, {files[0]}"
            findings.append(note("compat-driver-loaded", "driver", message))
        elif name != "libcuda" and with_torch:
            findings += _foreign(name, files, report)

    if cudnn.ran and not cudnn.ok:
        findings += of_step("loading cuDNN", "libraries", cudnn).findings
    if not loaded and not findings:
        return skipped("libraries", "libraries", "no CUDA library was loaded")

    versions = {"cuDNN": cudnn.data.get("version"), "NCCL": report.step("all_reduce").data.get("nccl")}
    own = [f"{name} {versions.get(name) or ''}".strip() for name in loaded if name != "libcuda"]
    parts = [f"torch's own {', '.join(own)}"] if own else []
    parts += loaded.get("libcuda", [])[:1]
    return outcome("libraries", "libraries", "; ".join(parts), findings, cudnn.seconds)


def _foreign(name: str, files: list[str], report: ProbeReport) -> Iterator[Finding]:
    """Report the libraries that were loaded from elsewhere than torch's own.

    torch's own are those in the folder that it is installed in, beside it or in NVIDIA's wheels.
    """
    packages = report.step("image").data.get("packages", ())
    site = next((folder for package, _, folder in packages if package == "torch"), None)
    if site and (foreign := [PurePosixPath(file) for file in files if not file.startswith(f"{site}/")]):
        message = f"{name} was loaded from {foreign[0]}, which hides torch's own"
        fix = f"take {foreign[0].parent} out of LD_LIBRARY_PATH and LD_PRELOAD, or use a base without {name}"
        yield error("cudnn-conflict" if name == "cuDNN" else "library-hidden", "libraries", message, fix)


def check_computations(report: ProbeReport) -> list[Outcome]:
    return [of_step(name, layer, report.step(step)) for step, (name, layer) in COMPUTATIONS.items()]


def check_kernels(report: ProbeReport, gpu: Arch | None, facts: Facts) -> Outcome:
    """Warn of slow kernels.

    Only warnings: what is found here runs, but slowly, and a failed profiler disproves nothing.
    """
    step = report.step("kernels")
    if not step.ran or gpu is None:
        return of_step("kernels", "libraries", step)
    findings = []
    if compiled := report.step("launch").data.get("compiled_bytes"):
        message = (
            f"the driver compiled PTX ({compiled} bytes) for torch's first kernel, as each new container will"
        )
        findings.append(
            warning("ptx-compiled-at-start", "framework", message, f"use a build with code for {gpu.sm}")
        )
    if not (names := step.data.get("names")):
        message = f"no kernel names were recorded: {step.complaint or 'the profiler saw none'}"
        findings.append(warning("profiler-unavailable", "libraries", message))
        row = outcome("kernels", "libraries", "the profiler saw no kernel", findings, step.seconds)
        return row._replace(check=row.check._replace(status="unknown"))
    if (made_for := generation_of(names[0], facts)) and made_for < gpu.major:
        message = (
            f"a large matmul ran {names[0][:100]}, a kernel for compute capability {made_for}.x, on {gpu.sm}"
        )
        fix = "a torch build with a newer CUDA may have kernels of this GPU's own generation"
        findings.append(warning("older-generation-kernels", "libraries", message, fix))

    return outcome(
        "kernels", "libraries", f"{len(names)} seen; matmul ran {names[0][:60]}", findings, step.seconds
    )


def generation_of(kernel: str, facts: Facts) -> int | None:
    """Return the major capability that a kernel's name says it was written for, if it says."""
    if found := re.search(r"(?:(?<![a-z])sm|cutlass_)([0-9]{1,2})[0-9][af]?(?![0-9])", kernel):
        return int(found[1])
    word = kernel.partition("_")[0]
    majors = [arch.major for arch, generation in facts.generations.items() if generation.name.lower() == word]
    return max(majors, default=None)
