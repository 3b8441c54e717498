"""Which wheel goes into which layer, and the requirement files that say so."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from envlock.model.build_inputs import INPUTS_FOLDER
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage

HEADER = "Written by `envlock render`. Change env.lock.toml, not this file."
OWN_FOLDER = "envlock.d"
REQUIREMENTS = "requirements.txt"
PYLOCK = "pylock.toml"
RENDERED = ("Dockerfile", REQUIREMENTS, OWN_FOLDER)

LayerName = Literal["torch", "native", "imports", "python", "build"]
_TORCH_FAMILY = ("torch", "pytorch-", "triton", "nvidia-", "cuda-")


class Step(NamedTuple):
    """One installation. Each has a single index, so that no package can come from another than its own."""

    layer: LayerName
    index_name: str
    packages: Mapping[str, LockedPackage]
    suffix: str | None

    @property
    def source(self) -> str:
        return f"pytorch/{self.suffix}" if self.index_name == "pytorch" else self.index_name

    @property
    def is_last(self) -> bool:
        """The last step reads the whole of requirements.txt, and installs what is left of it."""
        return (self.layer, self.index_name) == ("python", "pypi")

    @property
    def file_name(self) -> str:
        return REQUIREMENTS if self.is_last else f"{self.layer}-{self.index_name}.txt"

    @property
    def file(self) -> str:
        return REQUIREMENTS if self.is_last else f"{OWN_FOLDER}/{self.file_name}"

    @property
    def wheels(self) -> str:
        """Where a context holds this step's wheels. A folder of its own keeps the other steps cached."""
        return f"{INPUTS_FOLDER}/wheels/{self.layer}-{self.index_name}"


def layer_of(name: str, package: LockedPackage) -> LayerName:
    pure = package.file.endswith("-none-any.whl")
    if name == "torch" or (package.via_torch and name.startswith(_TORCH_FAMILY) and not pure):
        return "torch"
    return "native" if not pure else "imports" if package.via_torch else "python"


def install_steps(lock: Lock) -> list[Step]:
    groups: dict[tuple[LayerName, str], dict[str, LockedPackage]] = {("python", "pypi"): {}}
    for name, package in lock.packages.items():
        groups.setdefault((layer_of(name, package), package.index), {})[name] = package
    for name, package in lock.extensions.requires.items():
        groups.setdefault(("build", package.index), {})[name] = package
    order = sorted(groups, key=lambda key: (key[0], key[1] == "pypi", key[1]))
    return [Step(*key, groups[key], lock.suffix) for key in order]


def requirements_text(packages: Mapping[str, LockedPackage], *comments: str) -> str:
    pins = [
        f"{name}=={pin.version} \\\n    --hash=sha256:{pin.sha256}" for name, pin in sorted(packages.items())
    ]
    return "\n".join([*(f"# {line}" for line in (HEADER, *comments)), *pins, ""])


def whole_requirements(lock: Lock) -> str:
    """requirements.txt. It names no index: mirrors are each site's own."""
    others = sorted({package.index for package in lock.packages.values()} - {"pypi"})
    names = [
        f"PyTorch's index for {lock.suffix}" if name == "pytorch" else f"the index {name}" for name in others
    ]
    hints = [f"With pip, add --extra-index-url for {name}." for name in names]
    return requirements_text(lock.packages, f"For Python {lock.python} on {lock.platform}.", *hints)
