"""What a package's name and version spell out about its build."""

import re

from envlock.model.packages import PackageFacts
from envlock.model.versions import Dotted

# In the local part of a version: cu128, cuda12 or cu.12.8.
_CUDA_IN_VERSION = re.compile(r"cu(?:da)?\.?(?P<major>1[0-9])\.?(?P<minor>[0-9])?")
# In a name: cupy-cuda12x, nvidia-cudnn-cu12 or spconv-cu120.
_CUDA_IN_NAME = re.compile(r"-cu(?:da)?(?P<major>1[0-9])(?P<minor>[0-9])?x?(?:-|$)")
# In the local part of a version: torch2.6, torch.2.11 or pt26.
_TORCH_IN_VERSION = re.compile(r"(?:torch|pt)\.?(?P<major>[12])\.?(?P<minor>[0-9]{1,2})")
# In the local part of a version: cxx11abiTRUE.
_ABI_IN_VERSION = re.compile(r"cxx11\.?abi\.?(?P<is_new>true|false)")


def from_labels(package: PackageFacts) -> PackageFacts:
    """Add what names such as cupy-cuda12x and versions such as 2.8.3+cu.12.8.torch.2.11 state."""
    local = (package.version or "").partition("+")[2].lower()

    cuda = _labelled_cuda(package.name, local)
    if cuda and _label_adds_to(package, cuda):
        package = package._replace(cuda=cuda)

    if torch := _TORCH_IN_VERSION.search(local):
        package = package._replace(torch=f"=={torch['major']}.{torch['minor']}.*", links_torch=True)

    if abi := _ABI_IN_VERSION.search(local):
        package = package._replace(cxx11_abi=abi["is_new"] == "true")
    return package


def _labelled_cuda(name: str, local_version: str) -> Dotted | None:
    found = _CUDA_IN_VERSION.search(local_version) or _CUDA_IN_NAME.search(name)
    if found is None:
        return None
    if found["minor"] is None:
        return Dotted(found["major"])
    return Dotted(f"{found['major']}.{found['minor']}")


def _label_adds_to(package: PackageFacts, labelled: Dotted) -> bool:
    """Say whether a label's CUDA is to replace the one that is known."""
    if package.cuda is None:
        return True

    # What the binaries link outweighs a name: transformer-engine-cu12 2.6.0 links CUDA 13.
    if package.needs and package.cuda.major != labelled.major:
        return False
    return not package.cuda.starts_with(labelled)
