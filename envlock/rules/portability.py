"""What ties a set of packages to NVIDIA: the work of a move to another vendor's chips."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.model.facts import Facts
from envlock.model.lock import Lock
from envlock.model.packages import required_by
from envlock.model.tables.image import PackageNeed
from envlock.model.wording import listed

_NVIDIAS = ("nvidia-", "cuda-", "cupy", "tensorrt")


class Tie(NamedTuple):
    package: str
    reason: str


class Portability(NamedTuple):
    """torch's own libraries are left out: another vendor's torch replaces them."""

    cuda: Annotated[tuple[Tie, ...], Key("They hold CUDA code, or link CUDA's libraries.")]
    triton: Annotated[tuple[str, ...], Key("They need a Triton back end.")]
    torch_only: Annotated[tuple[str, ...], Key("They reach the GPU only through torch.")]


def portability_of(lock: Lock, facts: Facts) -> Portability:
    of_torch = required_by(["torch"], lock.packages).keys()
    ties: dict[str, str] = {}
    for name, reason in _ties(lock, facts):
        if name not in of_torch:
            ties.setdefault(name, reason)

    def users_of(*names: str) -> set[str]:
        users = {user for name in names if name in lock.packages for user in lock.packages[name].via}
        return users - of_torch - ties.keys()

    triton = users_of("triton", "pytorch-triton")
    return Portability(
        cuda=tuple(Tie(*pair) for pair in sorted(ties.items())),
        triton=tuple(sorted(triton)),
        torch_only=tuple(sorted(users_of("torch") - triton)),
    )


def _ties(lock: Lock, facts: Facts) -> Iterator[tuple[str, str]]:
    for source in lock.extensions.all:
        if source.language == "cuda":
            yield source.name, "it is compiled with nvcc"
    for package in lock.audit:
        if package.needs or package.brings:
            yield package.name, f"it links {listed([*package.needs, *package.brings])}"
        elif package.cuda or package.cuda_builds or package.code:
            yield package.name, "it holds code that is built with CUDA"

    for row in facts.table(PackageNeed):
        if row.nvcc and row.package in lock.packages:
            yield row.package, f"{row.reason}, with nvcc"
    for name, locked in lock.packages.items():
        if name.startswith(_NVIDIAS):
            yield from ((user, f"it requires {name}") for user in locked.via if not user.startswith(_NVIDIAS))
            if not locked.via:
                yield name, "it is one of NVIDIA's libraries, or a binding of them"
