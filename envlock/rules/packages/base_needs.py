"""What packages need from the base image."""

from collections.abc import Iterable
from typing import NamedTuple

from envlock.model.bases import Variant
from envlock.model.packages import PackageFacts


class BaseNeeds(NamedTuple):
    variant: Variant = "base"
    cudnn: bool = False
    cuda_major: int | None = None


def base_needs(packages: Iterable[PackageFacts]) -> BaseNeeds:
    """Return what the base must ship for the libraries that no wheel installs."""
    wanting = [package for package in packages if package.needs]
    libraries = {library.partition(".so")[0] for package in wanting for library in package.needs}
    return BaseNeeds(
        variant="runtime" if libraries - {"libcudart"} else "base",
        cudnn=any(library.startswith("libcudnn") for library in libraries),
        cuda_major=max((package.cuda.major for package in wanting if package.cuda), default=None),
    )
