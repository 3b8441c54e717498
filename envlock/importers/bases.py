"""What a base image's name tells of the environment in it."""

import re

from envlock.importers.reading import Clue, Scope, shown, untold
from envlock.model.bases import Reference
from envlock.model.errors import InputError
from envlock.rules.names.images import describe_image, torch_of_image

HOLDS_TORCH = "it holds torch"
_NGC = ("nvidia/pytorch", "nvidia/l4t-pytorch", "nvidia/nemo")
_WITHOUT_TORCH = re.compile(r"nvidia/cudagl|.*(?:conda|mamba|forge)\w*|centos|fedora|astral-sh/uv")


def start_from(scope: Scope, name: str, origin: str) -> None:
    """Put the base into the reading, with the torch and the Python that it is known to hold."""
    clues = scope.reading.clues
    try:
        reference = Reference.parse(name)
    except InputError:
        why = (
            "a build argument has no default: give it with --build-arg"
            if "$" in name
            else "it is no image name"
        )
        clues["base"] = untold(origin, f"it is `{shown(name)}`, and {why}")
        scope.fresh = False
        return

    clues["base"] = Clue(
        name, origin, HOLDS_TORCH if reference.repository in (*_NGC, "pytorch/pytorch") else None
    )
    base = describe_image(name, scope.platform, scope.facts)
    if base.python:
        clues["python"] = Clue(str(base.python.series), origin, "the base's own")
    if distro := scope.facts.distros.get(base.distro or ""):
        scope.distro_python = distro.python
    if base.cuda and base.distro:
        scope.variables["CUDA_VERSION"] = str(base.cuda)
    if torch := torch_of_image(name, scope.platform, scope.facts):
        clues["torch"] = Clue(str(torch.version), origin, "the base's own")
        clues["suffix"] = Clue(torch.suffix, origin, "the base's own")
        scope.reading.packages["torchvision"] = Clue("torchvision", origin, "the base holds it")
    elif reference.repository in _NGC:
        why = "the base holds NVIDIA's own build, which no index serves; `--from IMAGE` reads its version"
        clues["torch"] = clues["suffix"] = untold(origin, why)
    elif base.cuda or base.gates is not None or _WITHOUT_TORCH.fullmatch(reference.repository):
        return
    else:
        why = "the base may hold one, and its name does not tell which; `--from IMAGE` reads it"
        clues["torch"] = clues["suffix"] = untold(origin, why)
    scope.fresh = False
