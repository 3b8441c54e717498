"""The CUDA libraries that a package loads or installs, against those of torch and the base."""

import re
from collections.abc import Iterator

from envlock.model.bases import VARIANTS, Base
from envlock.model.facts import Facts
from envlock.model.findings import Finding, error, gap
from envlock.model.packages import PackageFacts, admits
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.wording import some_of
from envlock.rules.packages.base_needs import BaseNeeds, base_needs
from envlock.rules.packages.known import limits_of


def check_brought(package: PackageFacts, torch: TorchBuild) -> Iterator[Finding]:
    """Refuse a package that installs another CUDA's cuDNN or NCCL.

    cuDNN and NCCL keep their file names across CUDA majors, so two copies overwrite each other.
    """
    if not (package.cuda and torch.cuda) or package.cuda.major == torch.cuda.major:
        return
    if clashing := [library for library in package.brings if _torch_ships(library, torch)]:
        message = (
            f"{package.label} installs {' and '.join(clashing)} for CUDA {package.cuda.major}, "
            f"over what torch {torch.label} installs for CUDA {torch.cuda.major}"
        )
        code = "cudnn-conflict" if any("cudnn" in library for library in clashing) else "nccl-conflict"
        yield error(code, "libraries", message, f"use its build for CUDA {torch.cuda.major}")


def check_cudnn_wish(package: PackageFacts, torch: TorchBuild, facts: Facts) -> Iterator[Finding]:
    """Refuse a package that asks for another cuDNN than torch's.

    torch pins its cuDNN wheel, so an extra that asks for another cannot be installed beside it.
    """
    if (
        not (package.brings and package.cuda and torch.cuda and torch.cudnn)
        or package.cuda[0] != torch.cuda[0]
    ):
        return
    for wish in filter(None, (row.cudnn for row in limits_of(package, facts))):
        if not admits(wish, torch.cudnn):
            message = f"{package.label} requires cuDNN {wish}, and torch {torch.label} pins {torch.cudnn}"
            yield error("cudnn-conflict", "libraries", message, "use releases that agree on cuDNN")


def lent_by_torch(package: PackageFacts, torch: TorchBuild | None) -> tuple[str, ...]:
    """Return those of a package's needs that torch's own library wheels meet."""
    if not (torch and torch.cuda and package.cuda and torch.cuda.major == package.cuda.major):
        return ()
    return tuple(library for library in package.needs if _torch_ships(library, torch))


def _torch_ships(library: str, torch: TorchBuild) -> bool:
    cudnn = re.fullmatch(r"libcudnn\w*\.so\.([0-9]+)", library)
    return not (cudnn and torch.cudnn) or torch.cudnn.startswith(f"{cudnn[1]}.")


def check_needed(package: PackageFacts, stack: Stack) -> Iterator[Finding]:
    """Judge whether the libraries that a package loads are in the image.

    What it loads and does not install must come from torch's wheels, the base or the toolkit.
    """
    torch = stack.torch
    base = stack.base
    cuda = package.cuda
    if stack.toolkit and not (base and base.cuda):
        base = Base(f"the CUDA {stack.toolkit} toolkit", cuda=stack.toolkit)

    lent = () if package.measured else lent_by_torch(package, torch)
    lacking = tuple(library for library in package.needs if library not in lent)
    if not (lacking and cuda and (torch.suffix if torch else base)):
        return

    wanted = base_needs([package._replace(needs=lacking)])
    if base and _provides(base, wanted):
        yield from _check_base_cudnn(package, lacking, base)
        return

    lenders = [f"torch {torch.label}"] if torch else []
    if base and (base.image or not torch):
        lenders.append(base.image or f"a CUDA {base.cuda} base")
    message = (
        f"{package.label} is built for CUDA {cuda.major} and loads {some_of(lacking)}, "
        f"which {' and '.join(lenders)} {'do' if len(lenders) > 1 else 'does'} not provide"
    )
    fix = f"use a CUDA {cuda.major} {wanted.variant} base" + (" with cuDNN" if wanted.cudnn else "")
    shares_cuda = bool(torch and torch.cuda and torch.cuda.major == cuda.major)
    if shares_cuda and package.measured and not base:
        yield gap("package-needs-base", "libraries", message, fix)
        return
    if torch and not shares_cuda:
        fix = f"use a torch built for CUDA {cuda.major}, or a build of {package.name} for torch's CUDA"
    only_cudnn = shares_cuda and all("cudnn" in library for library in lacking)
    yield error("cudnn-conflict" if only_cudnn else "package-cuda-mismatch", "libraries", message, fix)


def _check_base_cudnn(package: PackageFacts, lacking: tuple[str, ...], base: Base) -> Iterator[Finding]:
    """Judge the base's cuDNN against the major that a package needs.

    NVIDIA's tags name cuDNN's major, but for 9 from CUDA 12.4 on (NVIDIA/JAX-Toolbox#823).
    """
    tag = re.search(r"nvidia/cuda:[0-9.]+-cudnn([0-9]*)-", base.image)
    needed = next((each for each in lacking if each.startswith("libcudnn.so.")), None)
    if tag and needed and needed != f"libcudnn.so.{(held := tag[1] or '9')}":
        message = f"{package.label} loads {needed}, and {base.image} has cuDNN {held}"
        yield error("cudnn-conflict", "libraries", message, f"use a base with cuDNN {needed.split('.')[-1]}")


def _provides(base: Base, wanted: BaseNeeds) -> bool:
    """Say whether the base has the libraries that are needed.

    A base given by its CUDA version alone is taken to be of the variant that is needed.
    """
    if not (base.cuda and base.cuda.major == wanted.cuda_major):
        return False
    if base.variant is None:
        return True
    return VARIANTS.index(base.variant) >= VARIANTS.index(wanted.variant) and (base.cudnn or not wanted.cudnn)
