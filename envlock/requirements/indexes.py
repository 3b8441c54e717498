"""An index that a project or a requirements file names."""

import re
from typing import NamedTuple

from envlock.model.secrets import holds_secret

# PyTorch's index or a mirror of it: .../pytorch/whl, .../whl/cu126, .../whl/nightly/cpu.
_OF_PYTORCH = re.compile(
    r"(?i)(?:.*torch.*/(?:whl|nightly|test|cu[0-9]+|cpu|rocm[0-9.]*|xpu)|.*torch[\w-]*-(?:wheels|whl))"
    r"(?:/torch|/simple)?/*"
)
_TORCH_FAMILY = {"torch", "torchvision", "torchaudio"}
# The public copies of PyPI call themselves mirrors, or are run by universities.
_PUBLIC_MIRROR = re.compile(r"(?:.*\.)?mirrors?\..*|.*\.edu\.cn")


class NamedIndex(NamedTuple):
    """`origin` is the file that names it. `packages` must come from this index and from no other.

    An `explicit` index serves only those packages. A page (`is_page`) is one of pip's --find-links.
    """

    url: str
    origin: str
    name: str = ""
    packages: tuple[str, ...] = ()
    explicit: bool = False
    replaces_pypi: bool = False
    is_page: bool = False

    @property
    def host(self) -> str:
        found = re.match(r"\w+://(?:[^/]*@)?([^/:?]*)", self.url)
        return found[1].lower() if found else ""

    @property
    def setting_name(self) -> str:
        """The name that it should have in the setting `extra_indexes`."""
        name = re.sub(r"[^a-z0-9._-]+", "-", (self.name or self.host).lower()).strip("._-")
        if name in ("", "pypi", "pytorch"):
            return "team"
        return name

    @property
    def is_for_torch(self) -> bool:
        """Whether it only chooses a build of torch, which in envlock the pools decide."""
        if _OF_PYTORCH.fullmatch(self.url):
            return True
        serves_only_torch = bool(self.packages) and _TORCH_FAMILY.issuperset(self.packages)
        return serves_only_torch and bool(re.search(r"/(?:cu[0-9]+|cpu)/*$", self.url))

    @property
    def is_public_mirror(self) -> bool:
        return bool(_PUBLIC_MIRROR.fullmatch(self.host)) and not holds_secret(self.url)

    @property
    def is_teams_own(self) -> bool:
        """Whether it is neither PyPI nor one that stands for PyPI or for PyTorch's index."""
        stands_for_pypi = self.replaces_pypi or self.name.lower() == "pypi" or self.is_public_mirror
        return not (stands_for_pypi or self.is_for_torch)
